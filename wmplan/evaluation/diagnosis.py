"""Says when an agent is reckless, timid or stuck, with the evidence and the setting to try.

Each finding needs a 95% interval that is clear of its limit, so a few episodes give none.
"""

import numpy as np

from wmplan import metrics
from wmplan.core.episode import Episode
from wmplan.evaluation.clips.selection import first_collision
from wmplan.evaluation.context import Context
from wmplan.evaluation.timidity import Timidity, expects_collision, mostly_fails, timidity
from wmplan.evaluation.utility.scores import column

_RECKLESS = 0.1  # share of episodes with a collision
_LOOK_AHEAD = 3  # the model must predict a collision from this many agent steps before it
_STILL = 0.25  # as a share of the training data's mean one-step change


def diagnose(context: Context) -> list[str]:
    rows = context.rollouts.rows
    if not (context.has_task and context.rollouts.episodes):
        return []
    collided, succeeded = column(rows, "collision"), column(rows, "success")
    found = []
    is_allowed = bool(context.config.objective.budget)  # a cost budget above 0 permits collisions
    if collided and not is_allowed and (metrics.wilson(collided)["low"] or 0) > _RECKLESS:
        found += _reckless(context, float(np.mean(collided)))
    if timid := timidity(context):
        found.append(_timid(context, timid))
    elif mostly_fails(context):
        found += _stuck(context, float(np.mean(succeeded)))
    return found


def _reckless(context: Context, rate: float) -> list[str]:
    starts = [
        (e, max(row - _LOOK_AHEAD, 0)) for e in context.rollouts.episodes if (row := first_collision(e))
    ]
    if not starts:
        return []
    foreseen = expects_collision(context, starts, _LOOK_AHEAD).mean()
    weight = context.config.objective.collision_weight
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


def _timid(context: Context, timid: Timidity) -> str:
    text = (
        f"The agent is timid: it reached the goal in {timid.success:.0%} of {timid.episodes} test "
        f"episodes, and in {timid.unconstrained_success:.0%} when its planner ignored collisions."
    )
    if timid.is_unfounded:
        return (
            f"{text} Of those, {timid.safe} had no collision, yet the model predicts one in "
            f"{timid.false_alarms}: plans that make progress are rejected for collisions that do not happen. "
            f"{_more_data(context)}"
        )
    return (
        f"{text} The direct way does collide, and the planner finds no way around that the model calls safe. "
        f"{_longer_reach(context)} {_more_data(context)}"
    )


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
    has_no_shapes = (
        context.config.model.kind not in ("hybrid", "latent") and not context.environment.spec.image
    )
    return (
        f"For more data near obstacles, try a higher train.reckless (now {train.reckless:g}) or more "
        "train.env_steps." + " The default agent learns obstacles best from a bare flag." * has_no_shapes
    )


def _longer_reach(context: Context) -> str:
    config = context.config
    detours = " agent.planner=evolution is better at finding detours." * (config.agent.planner != "evolution")
    return (
        f"Try a higher env.action_repeat (now {config.env.action_repeat}) or agent.horizon (now "
        f"{config.agent.horizon}), so that a plan reaches further.{detours}"
    )
