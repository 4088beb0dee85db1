"""Sorts runs into groups of seeds, and names each group by what sets it apart."""

import json
from collections import defaultdict
from typing import NamedTuple

from wmplan.config.rules import rule_of
from wmplan.core.options import Rule
from wmplan.core.tables import RawTable
from wmplan.report.aggregate.curves import SCORES, Group, Task, measured
from wmplan.report.stored import Run

_NAMED_FIRST = ("env.action_repeat", "train.env_steps", "model.kind")


class Grouping(NamedTuple):
    groups: list[Group]
    differences: dict[str, str]  # by agent: the settings that distinguish it from agents with its title
    warnings: list[str]


def group_runs(runs: list[Run]) -> Grouping:
    agents, differences = _name_agents(runs)
    members: dict[tuple[Task, str], dict[int, Run]] = defaultdict(dict)
    warnings = []
    # Finished runs go first, so that one of them is kept when a seed comes twice.
    for run, agent in sorted(zip(runs, agents, strict=True), key=lambda pair: not pair[0].summary):
        kept = members[_task(run), agent].setdefault(run.seed.number, run)
        if kept is not run:
            warnings.append(
                f"{run.folder.path} is left out: it repeats seed {run.seed.number} of {kept.folder.path}, "
                "which is no replication."
            )
        elif not run.summary:
            warnings.append(
                f"{run.folder.path} is unfinished, at {run.env_steps:,} of "
                f"{run.settings['train.env_steps']:,} env steps, and is in no mean. If it stopped because "
                "it went badly, the mean of the other seeds is too high."
            )
    groups = []
    for (task, agent), by_seed in sorted(members.items()):
        own = [by_seed[number] for number in sorted(by_seed)]
        groups.append(Group(task, agent, own[0].settings["env.action_repeat"], [run.seed for run in own]))
    return Grouping(groups, differences, warnings + _partly_measured(groups))


def _task(run: Run) -> Task:
    changes = [
        _setting(key, value)
        for key, value in sorted(run.settings.items())
        # An empty value means the env's default, except in env.kwargs or for a bound of 0.0.
        if Rule.TASK in rule_of(key) and (value or "kwargs" in key or isinstance(value, float))
    ]
    return Task(", ".join(filter(None, [run.settings["env.id"], *changes])), bool(run.settings["env.pixels"]))


def _agent_settings(run: Run) -> RawTable:
    settings = run.settings | ({"train.env_steps": run.env_steps} if run.summary else {})
    return {
        key: value
        for key, value in settings.items()
        if key != "env.id" and not rule_of(key) & (Rule.REPORT | Rule.TASK)
    }


def _name_agents(runs: list[Run]) -> tuple[list[str], dict[str, str]]:
    """A name for each run's agent. On any task, two runs share a name only if they share all settings."""
    settings = [_agent_settings(run) for run in runs]
    families: dict[tuple[str, bool], list[RawTable]] = defaultdict(list)
    for own in settings:
        families[_title(own), own["env.pixels"]].append(own)
    keys = {family: _differing_keys(variants) for family, variants in families.items()}
    names, differences = [], {}
    for own in settings:
        differing, distinguishing = keys[_title(own), own["env.pixels"]]
        name = ", ".join([_title(own), *(_setting(key, own.get(key)) for key in distinguishing)])
        if more := len(differing) - len(distinguishing):
            name += f" and {more} more"
            differences[name] = ", ".join(_setting(key, own.get(key)) for key in differing)
        names.append(name)
    return names, differences


def _title(settings: RawTable) -> str:
    return f"{settings['name'] or settings['model.kind']} ({settings['agent.planner']})"


def _differing_keys(variants: list[RawTable]) -> tuple[list[str], list[str]]:
    """All keys that differ, and a short list of them that is enough to tell the runs apart."""
    keys = sorted({key for s in variants for key in s}, key=lambda key: (key not in _NAMED_FIRST, key))
    differing = [key for key in keys if any(s.get(key) != variants[0].get(key) for s in variants)]

    def kinds(keys: list[str]) -> int:
        return len({tuple(_setting(key, s.get(key)) for key in keys) for s in variants})

    distinguishing: list[str] = []
    for key in differing:
        if kinds([*distinguishing, key]) > kinds(distinguishing):
            distinguishing.append(key)
    return differing, distinguishing


def _setting(key: str, value: object) -> str:
    return f"{key} unset" if value is None else f"{key}={json.dumps(value, ensure_ascii=False, default=str)}"


def _partly_measured(groups: list[Group]) -> list[str]:
    return [
        f"Only some seeds of {group.agent} on {group.task} measured {score}, so it has no mean."
        for group in groups
        for score in SCORES
        if any(score in test.scores for test in group.tests) and not measured(group.tests, score)
    ]
