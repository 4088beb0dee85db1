"""What the model imagines along a real episode, and the traces that set it beside what happened."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Shaped

from wmplan.core import optional
from wmplan.core.chunks import padded
from wmplan.core.errors import RunError
from wmplan.evaluation.clips.selection import Excerpt
from wmplan.evaluation.context import Context
from wmplan.evaluation.forecaster import Start
from wmplan.report.clips import Trace

MAX_CHANNELS = 10


class Imagined(NamedTuple):
    """For each row of an excerpt. Every `horizon` rows, an open-loop rollout starts from the real history."""

    horizon: int
    obs: Shaped[np.ndarray, "t o"]
    reward: Float[np.ndarray, " t"]  # weighted by the predicted chance that the step takes place
    chance: Float[np.ndarray, " t"]  # of a collision


def rollout_horizon(context: Context) -> int:
    return min(context.config.agent.horizon, context.config.eval.horizon)


def imagine(context: Context, excerpt: Excerpt) -> Imagined:
    horizon = rollout_horizon(context)
    starts = [(excerpt.episode, row) for row in range(excerpt.start, excerpt.end, horizon)]
    # Use the horizons of fidelity and decisions, to reuse their compiled programs.
    obs, _ = context.forecaster.observations(context.params, starts, context.config.eval.horizon)
    parts = obs, *_signals(context, starts)
    return Imagined(horizon, *(np.concatenate(x[:, :horizon])[: excerpt.end - excerpt.start] for x in parts))


def _signals(context: Context, starts: list[Start]) -> list[Float[np.ndarray, "n h"]]:
    """The reward and the chance of a collision, under the real actions. Steps past a time limit are zero."""
    horizon = context.config.agent.horizon
    plans = np.stack([padded(episode.actions[row + 1 :], horizon) for episode, row in starts])
    predicted = context.forecaster.outcomes(context.params, starts, plans)
    reward, cost, continues = (np.broadcast_to(x, plans.shape[:2]) for x in predicted[:3])
    happened = np.arange(horizon) < np.array([[episode.length - row] for episode, row in starts])
    # The model should foresee a termination, but does not know the time limit.
    counted = happened | np.array([[bool(episode.rows.terminated[-1])] for episode, _ in starts])
    survival = np.cumprod(np.c_[np.ones(len(starts)), continues[:, :-1]], 1)
    signals = [np.where(counted, survival * reward, 0), np.where(happened, survival * cost, 0)]
    if not np.isfinite(signals).all():
        raise RunError("The model's prediction of the reward, a collision or the end is NaN or infinite.")
    return signals


def traces(context: Context, excerpt: Excerpt, imagined: Imagined, has_collisions: bool) -> list[Trace]:
    """The signals, then the channels that vary. Of too many, those that the model gets most wrong."""
    rows, moments = excerpt.episode.rows, context.moments

    def trace(name: str, real: np.ndarray, forecast: np.ndarray | None) -> Trace:
        starts = range(0, len(real), imagined.horizon)
        parts = [] if forecast is None else [forecast[i : i + imagined.horizon] for i in starts]
        return {"name": name, "real": _rounded(real), "imagined": list(map(_rounded, parts))}

    reward = "objective.reward" if context.config.objective.reward else "reward"
    rewards = context.forecaster.real_rewards(rows.obs, excerpt.episode.actions, rows.reward)
    found = [trace(reward, rewards[excerpt.rows], imagined.reward)]
    if has_collisions:
        chance = None if "cost" in optional.lacks(context.model) else imagined.chance
        found.append(trace("chance of a collision", rows.cost[excerpt.rows] == 1, chance))
    if context.environment.spec.image:
        return found
    real, varying = rows.obs[excerpt.rows], np.flatnonzero(moments.varies)
    errors = np.abs(imagined.obs - real)[:, varying].mean(0) / moments.obs.std[varying]
    channels = varying[np.argsort(-errors, kind="stable")[:MAX_CHANNELS]]
    names = context.environment.channels
    drawable = np.isfinite(imagined.obs).all(0)
    return found + [
        trace(names[i], real[:, i], imagined.obs[:, i] if drawable[i] else None) for i in sorted(channels)
    ]


def _rounded(values: np.ndarray) -> list[float]:
    return [float(f"{value:.6g}") for value in values.astype(float)]
