"""compare.csv: a row for each episode of a comparison and of its sweeps."""

from collections.abc import Sequence
from typing import NamedTuple

from wmplan.experiment.entries import Entry, EntryResult


class Played(NamedTuple):
    name: str
    entry: Entry | None  # None for a policy from elsewhere
    result: EntryResult


def point_name(entry: Entry) -> str:
    """A sweep's point has a name of its own, so that a mean by `agent` never mixes settings."""
    name = "{planner}, horizon {horizon}, budget {budget}".format(**entry.setting)
    cost_budget = entry.config.objective.budget
    return name if cost_budget is None else f"{name}, cost budget {cost_budget}"


def episode_table(played: Sequence[Played], run_seeds: Sequence[int]) -> list[dict[str, object]]:
    distinct = {own.name: own for own in played}  # a sweep may name a value twice
    return [
        {"agent": own.name, "run_seed": seed, **row, **_settings(own.entry)}
        for own in distinct.values()
        for seed, rows in zip(run_seeds, own.result.rows, strict=True)
        for row in rows
    ]


def _settings(entry: Entry | None) -> dict[str, object]:
    if entry is None or entry.name in ("random", "policy"):  # these do not plan
        return dict.fromkeys(["planner", "horizon", "budget", "cost_budget"])
    return {
        "planner": entry.name,
        "horizon": entry.config.agent.horizon,
        "budget": entry.config.agent.budget,
        "cost_budget": entry.config.objective.budget,
    }
