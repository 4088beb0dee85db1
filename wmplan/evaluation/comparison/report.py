"""The tables of a comparison, and its section of a report."""

from typing import Any

from wmplan.evaluation.comparison import figures
from wmplan.evaluation.utility import report as utility
from wmplan.report.canvas import (
    Drawing,
    as_pictures,
)
from wmplan.report.cells import (
    Table,
    cell,
    number,
    percent,
    points,
)
from wmplan.report.sections import Section


def section(result: dict[str, Any]) -> Section:
    seeds = ", ".join(str(run["seed"]) for run in result["runs"])
    lead = (
        f"{result['env']}, the model of seed {seeds} at {result['runs'][0]['env_steps']:,} env steps, on "
        f"{result['split']} episodes. Horizon {result['horizon']}, at most {result['budget']:,} model "
        "steps a decision."
    )
    pictures = as_pictures(
        [
            Drawing(
                "Planners", f"Bars are 95% intervals over {result['unit']}s.", figures.by_planner(result)
            ),
            Drawing("Against compute", "Lines join one planner's budgets.", figures.sweep(result)),
            Drawing(
                "Imagined against realised",
                "On the dashed line the model is right. The reliability bars treat plans as independent.",
                figures.exploitation(result),
            ),
        ]
    )
    return Section("Planner comparison", lead, [], tables(result, every_pair=True), pictures)


def tables(result: dict[str, Any], every_pair: bool = False) -> list[Table]:
    found = [utility.table(result["utility"], f"{result['unit']}s")]
    if result["paired"]:
        found.append(_paired(result["paired"], None if every_pair else result["agent"]))
    if split := result["shortfall"]:
        rows = [
            ["the model's part", cell(split["model"], points), f"oracle less {result['agent']}"],
            ["the planner's part", cell(split["planner"], points), "100% less oracle"],
            ["total", cell(split["total"], points), f"100% less {result['agent']}"],
        ]
        note = "The planner's part includes its horizon, its objective and any episode that cannot be solved."
        found.append(Table("Shortfall in safe success", ["", "points", "which is"], rows, note))
    if result["exploitation"]:
        found.append(_exploitation(result["exploitation"]))
    if result["sweep"]:
        found.append(_sweep(result["sweep"], result["smallest_budget"]))
    return found


def _paired(differences: list[dict[str, Any]], own: str | None) -> Table:
    """With `own`, only its pairs, if it has any."""
    shown = [d for d in differences if own in (d["a"], d["b"])] or differences
    rows: dict[str, dict[str, str]] = {}
    for d in shown:
        verdict = f"{d['better']} is better" if d["established"] else "not established"
        text = cell(d, number if d["figure"] == "return" else points)
        rows.setdefault(f"{d['a']} less {d['b']}", {})[d["figure"].replace("_", " ")] = f"{text}\n{verdict}"
    note = (
        f"Rates in points. Intervals are corrected for {len(differences)} comparisons (Bonferroni). "
        "'Not established' does not mean equal: more episodes or seeds may tell them apart."
    ) + " The report has every pair." * (len(shown) < len(differences))
    header = ["", *next(iter(rows.values()))]
    return Table(
        "Paired differences", header, [[pair, *cells.values()] for pair, cells in rows.items()], note
    )


def _exploitation(planners: dict[str, Any]) -> Table:
    header = ["", "plans", "imagined return", "realised return", "optimism"]
    header += ["predicted collision", "realised collision", "Brier score"]
    rows = [
        [
            name,
            str(audit["plans"]),
            *(cell(audit[key]) for key in ("imagined_return", "realised_return", "optimism")),
            *(cell(audit[key], percent) for key in ("predicted_collision", "realised_collision")),
            cell(audit["brier"]),
        ]
        for name, audit in planners.items()
    ]
    note = "Chosen plans, played out without replanning. Optimism is imagined less realised, by episode."
    return Table("Exploitation of the model", header, rows, note)


def _sweep(settings: list[dict[str, Any]], smallest: dict[str, int | None]) -> Table:
    header = ["", "horizon", "budget", "model steps", "safe success", "collision", "return", "latency (ms)"]
    rows = [
        [
            *(str(point[key]) for key in ("planner", "horizon", "budget", "model_steps")),
            *(cell(point[key], percent) for key in ("safe_success", "collision")),
            *(cell(point[key]) for key in ("return", "latency_ms")),
        ]
        for point in settings
    ]
    found = ", ".join(f"{name} {budget or 'none'}" for name, budget in smallest.items())
    return Table(
        "Sweep", header, rows, f"Smallest budget tried with 90% safe success: {found}." if found else ""
    )
