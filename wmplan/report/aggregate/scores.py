"""Final scores: of each group, and of each agent across tasks."""

from collections import defaultdict
from typing import TypedDict

import numpy as np

from wmplan import metrics
from wmplan.metrics.intervals import Interval
from wmplan.report.aggregate import dmc
from wmplan.report.aggregate.curves import Group, measured

THRESHOLDS = np.arange(101) / 100  # of a performance profile

FinalScores = TypedDict(
    "FinalScores",
    {
        "task": str,
        "observation": str,  # "state" or "pixels"
        "agent": str,
        "action_repeat": int,
        "env_steps": int | None,  # None if no seed has finished
        "seeds": list[int],  # the finished ones
        "unfinished_seeds": list[int],
        "wall_seconds": float | None,  # the mean of the finished seeds
        "return": Interval | None,  # over seeds; None unless all finished seeds measured it
        "safe_success": Interval | None,
        "success": Interval | None,  # only on a task without safe success
        "cost": Interval | None,
    },
)


class ProfileCurve(TypedDict):
    mean: list[float]  # [thresholds] the share of runs above each
    low: list[float] | None  # None if a task has one seed
    high: list[float] | None


class AgentAggregate(TypedDict):
    runs: int
    iqm: Interval
    profile: ProfileCurve


class Aggregate(TypedDict):
    """Of agents on the same tasks, at the same env steps, on one scale from 0 to 1."""

    title: str
    scale: str
    observation: str
    env_steps: int
    tasks: list[str]
    thresholds: list[float]
    agents: dict[str, AgentAggregate]


def final_scores(group: Group) -> FinalScores:
    return {
        "task": group.task.env,
        "observation": group.task.observation,
        "agent": group.agent,
        "action_repeat": group.action_repeat,
        "env_steps": group.tests[0].env_steps if group.tests else None,
        "seeds": [seed.number for seed in group.finished],
        "unfinished_seeds": [seed.number for seed in group.seeds if not seed.finished],
        "wall_seconds": float(np.mean([t.wall_seconds or 0 for t in group.tests])) if group.tests else None,
        "return": _over_seeds(measured(group.tests, "return"), is_rate=False),
        "safe_success": _over_seeds(measured(group.tests, "safe_success"), is_rate=True),
        "success": _over_seeds(measured(group.tests, "success"), is_rate=True),
        "cost": _over_seeds(measured(group.tests, "cost"), is_rate=False),
    }


def _over_seeds(values: list[float], is_rate: bool) -> Interval | None:
    if not values:
        return None
    if len(set(values)) == 1:  # one seed, or seeds that tie, say nothing about the spread
        return {"mean": values[0], "low": None, "high": None}
    interval = metrics.mean_interval(values)
    if is_rate and interval["low"] is not None and interval["high"] is not None:
        interval["low"], interval["high"] = max(interval["low"], 0.0), min(interval["high"], 1.0)
    return interval


def reference_score(reference: Group, env_steps: int, score: str) -> float | None:
    """None unless every seed was measured at exactly these env steps, since a table must not interpolate."""
    values = []
    for seed in reference.finished:
        points = [point for point in (seed.test, *seed.curve) if point and point.env_steps == env_steps]
        if not points or score not in points[0].scores:
            return None
        values.append(points[0].scores[score])
    return float(np.mean(values)) if values else None


def across_tasks(groups: list[Group]) -> tuple[list[Aggregate], list[str]]:
    """The aggregates, and a line for each group that is in none."""
    alike: dict[tuple[str, str, int], dict[str, dict[str, list[float]]]] = defaultdict(dict)
    left_out = []
    for group in groups:
        scale, values = _normalised(group)
        if values:
            key = scale, group.task.observation, group.tests[0].env_steps
            alike[key].setdefault(group.agent, {})[group.task.env] = values
        else:
            reason = "its scores have no common scale" if group.tests else "no seed has finished"
            left_out.append(f"{group.agent} on {group.task}: {reason}")
    aggregates = []
    for (scale, observation, env_steps), agents in sorted(alike.items()):
        own: list[Aggregate] = [
            {
                "title": f"{len(tasks)} tasks from {observation} at {env_steps:,} env steps",
                "scale": scale,
                "observation": observation,
                "env_steps": env_steps,
                "tasks": tasks,
                "thresholds": THRESHOLDS.tolist(),
                "agents": {name: _pooled([agents[name][task] for task in tasks]) for name in names},
            }
            for names, tasks in _shared_tasks(agents)
        ]
        used = {(agent, task) for pool in own for agent in pool["agents"] for task in pool["tasks"]}
        left_out += [
            f"{agent} on {task}{', pixels' * (observation == 'pixels')}: "
            + ("not every agent has this task" if len(tasks) > 1 else "it has no second task on this scale")
            + f" at {env_steps:,} env steps"
            for agent, tasks in agents.items()
            for task in tasks
            if (agent, task) not in used
        ]
        aggregates += own
    return aggregates, left_out


def _normalised(group: Group) -> tuple[str, list[float]]:
    if dmc.is_standard(group.task.env):
        return f"return / {dmc.MAX_RETURN}", [v / dmc.MAX_RETURN for v in measured(group.tests, "return")]
    if successes := measured(group.tests, "success"):
        return "success", successes
    return "safe success", measured(group.tests, "safe_success")


def _shared_tasks(agents: dict[str, dict[str, list[float]]]) -> list[tuple[list[str], list[str]]]:
    """Pools all agents if they share two or more tasks, and otherwise the agents with identical tasks."""
    tasks = {agent: set(scores) for agent, scores in sorted(agents.items()) if len(scores) > 1}
    if tasks and len(shared := set.intersection(*tasks.values())) > 1:
        return [(list(tasks), sorted(shared))]
    distinct = sorted({tuple(sorted(own)) for own in tasks.values()})
    return [([agent for agent in tasks if tasks[agent] == set(own)], list(own)) for own in distinct]


def _pooled(scores: list[list[float]]) -> AgentAggregate:
    """`scores` has a row for each task, and in it a score for each seed."""
    profile = metrics.performance_profile(scores, THRESHOLDS)
    low, high = (None if x is None else x.tolist() for x in (profile["low"], profile["high"]))
    return {
        "runs": sum(map(len, scores)),
        "iqm": metrics.iqm_interval(scores),
        "profile": {"mean": profile["mean"].tolist(), "low": low, "high": high},
    }
