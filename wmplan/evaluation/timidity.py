"""Whether predicted collisions are what keeps an agent from its goal, and whether they are real."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wmplan import metrics
from wmplan.core import optional
from wmplan.core.chunks import padded
from wmplan.core.episode import Episode
from wmplan.evaluation.context import Context
from wmplan.evaluation.forecaster import Start
from wmplan.evaluation.utility.scores import EpisodeRow, FigureName, column

WARNING = 0.2  # from this predicted chance on, the model counts as expecting a collision
_FAILING = 0.5  # share of episodes with a success


class Timidity(NamedTuple):
    episodes: int  # that were played again without the collision cost
    success: float  # of the agent, in those episodes
    unconstrained_success: float
    safe: int  # unconstrained episodes that succeeded without a collision
    false_alarms: int  # those of them in which the model predicts one

    @property
    def is_unfounded(self) -> bool:
        return 2 * self.false_alarms > self.safe


def mostly_fails(context: Context) -> bool:
    succeeded = column(context.rollouts.rows, "success")
    return bool(succeeded) and (metrics.wilson(succeeded)["high"] or 1) < _FAILING


def timidity(context: Context) -> Timidity | None:
    """None unless the agent mostly fails, and acts differently without the collision cost."""
    predicts_collisions = context.params.scales.has_cost and "cost" not in optional.lacks(context.model)
    if not (predicts_collisions and mostly_fails(context) and column(context.rollouts.rows, "collision")):
        return None
    played = context.unconstrained_rollouts
    rows = context.rollouts.rows[: len(played.rows)]
    # Where a collision ends the episode or stops the agent, the bolder plans collide more and never arrive.
    if not any(_more_often(played.rows, rows, name) for name in ("success", "collision")):
        return None
    safe = [e for e in played.episodes if (e.rows.success == 1).any() and not (e.rows.cost == 1).any()]
    alarms = [expects_collision(context, _every_start(e), context.config.agent.horizon).any() for e in safe]
    rates = [float(np.mean(column(episodes, "success"))) for episodes in (rows, played.rows)]
    return Timidity(len(rows), rates[0], rates[1], len(safe), int(sum(alarms)))


def expects_collision(context: Context, starts: Sequence[Start], steps: int) -> np.ndarray:
    """For each start, whether the model predicts one within `steps` under the actions really taken."""
    plans = np.stack([padded(episode.actions[row + 1 :], steps) for episode, row in starts])
    real = np.arange(steps) < np.array([[episode.length - row] for episode, row in starts])
    return (context.forecaster.outcomes(context.params, starts, plans).cost * real).max(1) >= WARNING


def _more_often(rows: Sequence[EpisodeRow], others: Sequence[EpisodeRow], figure: FigureName) -> bool:
    own, theirs = column(rows, figure), column(others, figure)
    return len(own) == len(theirs) > 0 and (metrics.mean_interval(np.subtract(own, theirs))["low"] or 0) > 0


def _every_start(episode: Episode) -> list[Start]:
    """Up to the first success."""
    return [(episode, row) for row in range(max(int((episode.rows.success == 1).argmax()), 1))]
