"""Says when an agent is reckless, timid or stuck, with the evidence and the setting to try.

Each finding needs a 95% interval that is clear of its limit, so a few episodes give none.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wmplan import metrics
from wmplan.core.chunks import padded
from wmplan.core.episode import Episode
from wmplan.evaluation.context import Context
from wmplan.evaluation.forecaster import Start
from wmplan.evaluation.utility.scores import EpisodeRow, FigureName, column

_RECKLESS = 0.1  # share of episodes with a collision
_FAILING = 0.5  # share of episodes with a success
_WARNING = 0.2  # a predicted chance of a collision from which the model counts as expecting one
_LOOK_AHEAD = 3  # agent steps before a collision from which the model is asked
_STILL = 0.25  # of the training data's mean change in one step
_MAX_EPISODES = 50  # that are played again without the collision cost


def diagnose(context: Context) -> list[str]:
    task_env, rows = context.environment.task_env, context.rollouts.rows
    if not context.rollouts.episodes or (task_env and not task_env.task.has_goal):
        return []
    collided, succeeded = column(rows, "collision"), column(rows, "success")
    found = []
    if collided and (metrics.wilson(collided)["low"] or 0) > _RECKLESS:
        found += _reckless(context, float(np.mean(collided)))
    if succeeded and (metrics.wilson(succeeded)["high"] or 1) < _FAILING:
        found += _timid(context, succeeded) or _stuck(context, float(np.mean(succeeded)))
    return found


def _expects_collision(context: Context, starts: Sequence[Start], steps: int) -> np.ndarray:
    """For each start, whether the model predicts one within `steps` under the actions really taken."""
    plans = np.stack([padded(episode.actions[row + 1 :], steps) for episode, row in starts])
    real = np.arange(steps) < np.array([[episode.length - row] for episode, row in starts])
    return (context.forecaster.outcomes(context.params, starts, plans).cost * real).max(1) >= _WARNING


def _reckless(context: Context, rate: float) -> list[str]:
    hits = [e for e in context.rollouts.episodes if (e.rows.cost[1:] == 1).any()]
    if not hits:
        return []
    starts = [(e, max(int((e.rows.cost[1:] == 1).argmax()) + 1 - _LOOK_AHEAD, 0)) for e in hits]
    foreseen, weight = (
        _expects_collision(context, starts, _LOOK_AHEAD).mean(),
        context.config.objective.collision_weight,
    )
    text = (
        f"The agent is reckless: it collided in {rate:.0%} of the test episodes. From {_LOOK_AHEAD} steps "
        f"before, the model predicted {foreseen:.0%} of the first collisions, so "
    )
    if foreseen < 0.5:
        return [text + f"the planner was not warned. {_more_data(context)}"]
    return [
        text
        + "the planner took the risk or found no safe plan. Try a higher objective.collision_weight (now "
        f"{weight:g}), or agent.planner=constrained."
    ]


def _timid(context: Context, succeeded: Sequence[float]) -> list[str]:
    """Plays the same episodes again with a model that predicts no collision."""
    if not context.moments.cost.mean > 0:
        return []
    count, config = min(len(succeeded), _MAX_EPISODES), context.config
    scales = context.params.scales._replace(has_cost=np.float32(0), clearance=np.float32(0))
    unconstrained = replace(context, params=context.params._replace(scales=scales))
    played = unconstrained.play(context.runner, count)
    context.env_steps += unconstrained.env_steps
    bold = column(played.rows, "success")
    # Where a collision ends the episode or stops the agent, the bolder plans collide more and never arrive.
    if not any(_more_often(played.rows, context.rollouts.rows, name) for name in ("success", "collision")):
        return []
    text = (
        f"The agent is timid: it reached the goal in {np.mean(succeeded[:count]):.0%} of {count} test "
        f"episodes, and in {np.mean(bold):.0%} when its planner ignored collisions. "
    )
    safe = [e for e in played.episodes if (e.rows.success == 1).any() and not (e.rows.cost == 1).any()]
    feared = [_expects_collision(context, _every_start(e), config.agent.horizon).any() for e in safe]
    if 2 * sum(feared) > len(safe):
        return [
            text
            + f"Of those, {len(safe)} had no collision, yet the model predicts one in {sum(feared)}: plans "
            f"that make progress are rejected for collisions that do not happen. {_more_data(context)}"
        ]
    return [
        text + "The direct way does collide, and the planner finds no way around that the model calls safe. "
        f"{_longer_reach(context)} {_more_data(context)}"
    ]


def _more_often(rows: Sequence[EpisodeRow], others: Sequence[EpisodeRow], figure: FigureName) -> bool:
    """Paired, on the first episodes of `others`."""
    own, theirs = column(rows, figure), column(others[: len(rows)], figure)
    return len(own) == len(theirs) > 0 and (metrics.mean_interval(np.subtract(own, theirs))["low"] or 0) > 0


def _every_start(episode: Episode) -> list[Start]:
    """Up to the first success."""
    return [(episode, row) for row in range(max(int((episode.rows.success == 1).argmax()), 1))]


def _stuck(context: Context, rate: float) -> list[str]:
    moments = context.moments
    moves = moments.varies & (moments.change.mean > 0)
    failed = [
        e for e in context.rollouts.episodes if e.rows.truncated[-1] and not (e.rows.success == 1).any()
    ]
    if not failed or not moves.any():
        return []

    def is_still(episode: Episode) -> bool:
        """By its net movement over the last half, since a planner that holds a place still jitters."""
        obs = episode.rows.obs[episode.length // 2 :].astype(np.float32)
        net = np.abs(obs[-1] - obs[0])[moves] / (len(obs) - 1)
        return bool((net / moments.change.mean[moves]).max() < _STILL)

    still = sum(map(is_still, failed))
    if 2 * still <= len(context.rollouts.episodes):
        return []
    return [
        f"The agent is stuck: it reached the goal in {rate:.0%} of the test episodes, and in {still} of "
        f"{len(context.rollouts.episodes)} it hardly moved during the second half. No plan within the "
        f"horizon looks better than staying. {_longer_reach(context)}"
    ]


def _more_data(context: Context) -> str:
    if context.environment.data:
        return "Try a dataset with more steps near obstacles."
    train = context.config.train
    hybrid = context.config.model.kind != "hybrid" and not context.environment.spec.image
    return (
        f"For more data near obstacles, try a higher train.reckless (now {train.reckless:g}) or more "
        "train.env_steps." + " model.kind=hybrid learns obstacles best from a bare flag." * hybrid
    )


def _longer_reach(context: Context) -> str:
    config = context.config
    detours = " agent.planner=evolution is better at finding detours." * (config.agent.planner != "evolution")
    return (
        f"Try a higher env.action_repeat (now {config.env.action_repeat}) or agent.horizon (now "
        f"{config.agent.horizon}), so that a plan reaches further.{detours}"
    )
