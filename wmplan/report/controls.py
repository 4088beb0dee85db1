"""The one table that sets an agent beside its controls."""

from collections.abc import Callable, Mapping
from typing import Any

from wmplan.report.cells import Table, cell, number, percent, title

TITLES = {"actor": "the actor alone", "idle": "doing nothing", "random": "random actions"}
_NARROW_INTERVALS = 2  # as many columns of intervals as fit in 80 characters


def beside_controls(scores: Mapping[str, Any], narrow: bool = False) -> Table | None:
    """From a summary or an evaluation. None if the agent played no episode, or had no goal in it.

    A `narrow` table with many columns gives intervals in the first only.
    """
    played = {f"agent ({name})": own for name, own in scores.get("utility", {}).items() if own["episodes"]}
    if not played or scores.get("controls") == {}:  # they are empty in a scene without a goal
        return None
    controls = scores.get("controls", {})  # absent if that axis was not scored
    (agent,) = played.values()
    rows = played | {label: controls[name] for name, label in TITLES.items() if name in controls}
    columns = _columns(list(rows.values()))
    as_means = list(columns)[1:] if narrow and len(columns) > _NARROW_INTERVALS else []

    def written(figures: Mapping[str, Any], name: str) -> str:
        interval = figures[name]
        return cell(interval["mean"] if interval and name in as_means else interval, columns[name])

    cells = [[label, *(written(own, name) for name in columns)] for label, own in rows.items()]
    note = f"Means and 95% intervals over {agent['episodes']} held-out episodes."
    if counts := {own["episodes"] for own in rows.values()} - {agent["episodes"]}:
        note += f" The controls played the first {max(counts)}."
    heading = "The agent beside its controls" if controls else "The agent, with no controls played"
    return Table(heading, ["", *map(title, columns)], cells, note)


def _columns(rows: list[Mapping[str, Any]]) -> Mapping[str, Callable[[float], str]]:
    """The figures that some row measured, each with the way to write it."""

    def means(name: str) -> list[float]:
        return [row[name]["mean"] for row in rows if row[name]]

    success = "safe_success" if rows[0]["safe_success"] else "success"
    writers = {success: percent, "collision": percent, "return": number, "cost": number}
    columns = {name: write for name, write in writers.items() if means(name)}
    if any(means("ended_early")):  # most envs never end an episode early, and need no column for it
        columns["ended_early"] = percent
    return columns
