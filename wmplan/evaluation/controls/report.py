"""The one table that sets an agent beside its controls."""

from collections.abc import Mapping
from typing import Any

from wmplan.evaluation.utility.scores import UtilityFigures
from wmplan.report.cells import Table, cell, number, percent

TITLES = {"actor": "the actor alone", "idle": "doing nothing", "random": "random actions"}


def beside_controls(scores: Mapping[str, Any]) -> Table | None:
    """From a summary or an evaluation. None if it has no episodes of the agent."""
    agents: dict[str, UtilityFigures] = {
        f"agent ({name})": own for name, own in scores.get("utility", {}).items() if own["episodes"]
    }
    if not agents:
        return None
    (first,) = agents.values()
    controls = scores.get("controls", {})
    agents |= {label: controls[name] for name, label in TITLES.items() if name in controls}
    rows: dict[str, Mapping[str, Any]] = dict(agents)
    columns = {
        "safe_success" if first["safe_success"] else "success": percent,
        "collision": percent,
        "return": number,
        "cost": number,
        "ended_early": percent,
    }
    shown = [name for name in columns if any(_shows(own.get(name), name) for own in rows.values())]
    cells = [[label, *(cell(own.get(name), columns[name]) for name in shown)] for label, own in rows.items()]
    header = ["", *(name.replace("_", " ") for name in shown)]
    note = f"95% intervals over {first['episodes']} held-out episodes."
    if counts := {own["episodes"] for own in agents.values()} - {first["episodes"]}:
        note += f" The controls played the first {max(counts)}."
    return Table("The agent beside its controls", header, cells, note)


def _shows(interval: Any, name: str) -> bool:
    """Most envs never end an episode early, and need no column for it."""
    return bool(interval and (interval["mean"] or name != "ended_early"))
