"""The model's predictions of return and collisions, against what then happened under the same actions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from wmplan import metrics
from wmplan.core.chunks import padded
from wmplan.core.episode import Episode
from wmplan.core.errors import RunError
from wmplan.evaluation.context import Context
from wmplan.evaluation.fidelity.curves import BEFORE_CONTACT, whole_steps
from wmplan.evaluation.forecaster import Start, spread_starts
from wmplan.evaluation.timidity import WARNING
from wmplan.metrics.intervals import Interval

_ALARM = 0.5  # the chance from which a prediction of a collision that did not happen counts as false
_EPISODES, _IMAGE_EPISODES, _STARTS = 50, 10, 256  # of each agent


class Windows(NamedTuple):
    """From each start, what the model predicts and what happened. Steps past a time limit are zero."""

    episode: Int[np.ndarray, " n"]
    imagined_reward: Float[np.ndarray, "n h"]  # weighted by the predicted chance that the step takes place
    real_reward: Float[np.ndarray, "n h"]  # by objective.reward, where that gave the imagined one
    chance: Float[np.ndarray, "n h"]  # of a collision
    collided: Bool[np.ndarray, "n h"]


class Predictions(NamedTuple):
    """Returns are sums over the planning horizon."""

    imagined_return: float  # the mean on the agent's episodes
    real_return: float
    optimism: Interval  # imagined minus real, by episode
    return_error: float  # the standard deviation of imagined minus real, with random episodes too
    return_spread: float  # the standard deviation of the real returns, likewise
    collisions: int  # the agent's episodes whose first collision was checked
    foreseen: Interval | None  # the share of them that the model predicted
    false_alarms: Interval | None  # the share of collision-free windows with a predicted one, by episode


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
        np.array([episode.index for episode, _ in starts]),
        imagined,
        happened * np.stack([padded(rewards[id(episode)][row + 1 :], horizon) for episode, row in starts]),
        chance,
        happened & np.stack([padded(episode.rows.cost[row + 1 :] == 1, horizon) for episode, row in starts]),
    )


def first_collision(episode: Episode) -> int | None:
    """Its row."""
    rows = np.flatnonzero(episode.rows.cost[1:] == 1)
    return int(rows[0]) + 1 if rows.size else None


def check_predictions(context: Context) -> Predictions | None:
    """None if the agent or the random actions left no usable episode."""
    count = _IMAGE_EPISODES if context.environment.spec.image else _EPISODES
    sets = [
        whole_steps(rollouts.episodes[:count], context.config.env.action_repeat)
        for rollouts in (context.rollouts, context.random_rollouts)
    ]
    if not all(sets):
        return None
    own, random = (windows(context, spread_starts(episodes, _STARTS)) for episodes in sets)
    imagined, real = own.imagined_reward.sum(1), own.real_reward.sum(1)
    both = Windows._make(map(np.concatenate, zip(own, random, strict=True)))
    safe = ~both.collided.any(1)
    alarms = _by_episode(both.episode[safe], both.chance[safe].max(1) >= _ALARM)
    foreseen = _foreseen(context, count)
    return Predictions(
        imagined_return=float(imagined.mean()),
        real_return=float(real.mean()),
        optimism=metrics.mean_interval(_by_episode(own.episode, imagined - real)),
        return_error=float((both.imagined_reward - both.real_reward).sum(1).std()),
        return_spread=float(both.real_reward.sum(1).std()),
        collisions=len(foreseen),
        foreseen=metrics.wilson(foreseen) if foreseen else None,
        false_alarms=metrics.mean_interval(alarms) if alarms.size else None,
    )


def _foreseen(context: Context, limit: int) -> list[bool]:
    """For each first collision, whether the model predicts it from a few steps before."""
    ahead = min(BEFORE_CONTACT, context.config.agent.horizon)
    hits = [(e, row) for e in context.rollouts.episodes if (row := first_collision(e))][:limit]
    if not hits:
        return []
    chance = windows(context, [(episode, max(row - ahead, 0)) for episode, row in hits]).chance
    return (chance[:, :ahead].max(1) >= WARNING).tolist()


def _by_episode(episode: Int[np.ndarray, " n"], values: np.ndarray) -> np.ndarray:
    """Windows of one episode are not independent, so they are averaged into one sample."""
    _, owner, counts = np.unique(episode, return_inverse=True, return_counts=True)
    return np.bincount(owner, values) / counts
