"""Runs side by side: their groups, the references that match them, and the numbers across seeds and tasks."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypedDict

from wmplan.report.aggregate.curves import Group
from wmplan.report.aggregate.groups import group_runs
from wmplan.report.aggregate.published import published_means
from wmplan.report.aggregate.references import read_reference
from wmplan.report.aggregate.scores import Aggregate, FinalScores, across_tasks, final_scores, reference_score
from wmplan.report.stored import Run

QuotedReference = TypedDict(
    "QuotedReference",
    {
        "task": str,
        "observation": str,
        "agent": str,
        "action_repeat": int,
        "env_steps": int,  # at which the runs on this task ended, or of a reference's only point
        "return": float | None,  # None if the reference has no such score at these env steps
        "success": float | None,
        "cost": float | None,
        "source": str,
        "caveat": str,
    },
)


class OverviewNumbers(TypedDict):
    scores: list[FinalScores]
    references: list[QuotedReference]
    aggregates: list[Aggregate]
    left_out: list[str]  # the groups that are in no aggregate, each with the reason
    differences: dict[str, str]  # by agent: the settings that distinguish it from agents with its title
    warnings: list[str]


class Overview(NamedTuple):
    groups: list[Group]
    references: list[Group]
    numbers: OverviewNumbers  # what --json prints


def make_overview(runs: list[Run], files: Sequence[str | Path], published: bool) -> Overview:
    groups, differences, warnings = group_runs(runs)
    references = matching(published_means(), groups) if published else []
    for path in {Path(file).resolve(): Path(file) for file in files}.values():
        held = read_reference(path)
        references += [_labelled(reference, references) for reference in matching(held, groups)]
        if not matching(held, groups):
            tasks = list(dict.fromkeys(f"{r.task.env} from {r.task.observation}" for r in held))
            more = f" and {len(tasks) - 3} more" * (len(tasks) > 3)
            warnings.append(f"{path} is not drawn: no run is on its tasks, {', '.join(tasks[:3])}{more}.")
    pairs = [(group, other) for group in groups for other in matching(references, [group])]
    warnings += [
        f"{group.agent} on {group.task} is not comparable with {other.agent}: its action repeat is "
        f"{group.action_repeat}, not {other.action_repeat}."
        for group, other in pairs
        if group.action_repeat != other.action_repeat
    ]
    aggregates, left_out = across_tasks(groups) if len({group.task for group in groups}) > 1 else ([], [])
    numbers: OverviewNumbers = {
        "scores": [final_scores(group) for group in groups],
        "references": _quoted(pairs),
        "aggregates": aggregates,
        "left_out": left_out,
        "differences": differences,
        "warnings": warnings,
    }
    return Overview(groups, references, numbers)


def matching(references: list[Group], groups: list[Group]) -> list[Group]:
    tasks = {group.task for group in groups}
    return [reference for reference in references if reference.task in tasks]


def _labelled(reference: Group, earlier: list[Group]) -> Group:
    """Two files may hold one method on one task, and the legend must tell them apart."""
    name = f"{reference.agent}, from file"
    count = sum(other.task == reference.task and other.agent.startswith(name) for other in earlier)
    return reference._replace(agent=f"{name} {count + 1}" if count else name)


def _quoted(pairs: list[tuple[Group, Group]]) -> list[QuotedReference]:
    """Each reference at the env steps where a group on its task ended."""
    rows: list[QuotedReference] = [
        {
            "task": other.task.env,
            "observation": other.task.observation,
            "agent": other.agent,
            "action_repeat": other.action_repeat,
            "env_steps": env_steps,
            "return": reference_score(other, env_steps, "return"),
            "success": reference_score(other, env_steps, "success"),
            "cost": reference_score(other, env_steps, "cost"),
            "source": other.source,
            "caveat": other.caveat,
        }
        for group, other in pairs
        if group.tests
        for env_steps in [(other.only_point or group.tests[0]).env_steps]
    ]
    return [row for i, row in enumerate(rows) if row not in rows[:i]]
