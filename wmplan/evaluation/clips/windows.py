"""The model's predictions of reward and collisions, beside what then happened under the same actions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from wmplan.core.chunks import padded
from wmplan.core.errors import RunError
from wmplan.evaluation.context import Context
from wmplan.evaluation.forecaster import Start


class Windows(NamedTuple):
    """From each start, what the model predicts and what happened. Steps past a time limit are zero."""

    imagined_reward: Float[np.ndarray, "n h"]  # weighted by the predicted chance that the step takes place
    real_reward: Float[np.ndarray, "n h"]  # by objective.reward, where that gave the imagined one
    chance: Float[np.ndarray, "n h"]  # of a collision


def windows(context: Context, starts: Sequence[Start]) -> Windows:
    """Over the planning horizon, under the actions really taken."""
    horizon = context.config.agent.horizon
    plans = np.stack([padded(episode.actions[row + 1 :], horizon) for episode, row in starts])
    predicted = context.forecaster.outcomes(context.params, starts, plans)
    reward, cost, continues = (np.broadcast_to(x, plans.shape[:2]) for x in predicted[:3])
    happened = np.arange(horizon) < np.array([[episode.length - row] for episode, row in starts])
    # The model should foresee a termination, but does not know the time limit.
    counted = happened | np.array([[bool(episode.rows.terminated[-1])] for episode, _ in starts])
    survival = np.cumprod(np.c_[np.ones(len(starts)), continues[:, :-1]], 1)
    imagined, chance = np.where(counted, survival * reward, 0), np.where(happened, survival * cost, 0)
    if not (np.isfinite(imagined).all() and np.isfinite(chance).all()):
        raise RunError("The model's prediction of the reward, a collision or the end is NaN or infinite.")
    episodes = {id(episode): episode for episode, _ in starts}
    real_rewards = context.forecaster.real_rewards
    rewards = {key: real_rewards(e.rows.obs, e.actions, e.rows.reward) for key, e in episodes.items()}
    return Windows(
        imagined,
        happened * np.stack([padded(rewards[id(episode)][row + 1 :], horizon) for episode, row in starts]),
        chance,
    )
