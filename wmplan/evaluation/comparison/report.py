"""The tables of a comparison, and its section of a report."""

from wmplan.evaluation.comparison import figures
from wmplan.evaluation.comparison.exploitation import Exploitation
from wmplan.evaluation.comparison.paired import PairedDifference
from wmplan.evaluation.comparison.results import Comparison, SweepPoint
from wmplan.evaluation.utility.report import table as utility_table
from wmplan.report.canvas import Drawing, as_pictures
from wmplan.report.cells import Table, cell, number, percent, points
from wmplan.report.sections import Section


def section(result: Comparison) -> Section:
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


def tables(result: Comparison, every_pair: bool = False) -> list[Table]:
    costs = {
        name: {"model steps": str(own["model_steps"]), "latency (ms)": cell(own["latency_ms"])}
        for name, own in result["utility"].items()
    }
    found = [utility_table(result["utility"], f"{result['unit']}s", costs)]
    if result["paired"]:
        found.append(_paired(result["paired"], None if every_pair else result["agent"]))
    if split := result["shortfall"]:
        rows = [
            ["the model's part", cell(split["model"], points), f"oracle minus {result['agent']}"],
            ["the planner's part", cell(split["planner"], points), "100% minus oracle"],
            ["total", cell(split["total"], points), f"100% minus {result['agent']}"],
        ]
        note = "The planner's part includes its horizon, its objective and any episode that cannot be solved."
        found.append(Table("Shortfall in safe success", ["", "points", "which is"], rows, note))
    if result["exploitation"]:
        found.append(_exploitation(result["exploitation"]))
    if result["sweep"]:
        found.append(_sweep(result["sweep"], result["smallest_budget"]))
    return found


def _paired(differences: list[PairedDifference], own: str | None) -> Table:
    """Shows only the pairs that include the planner `own`, or all pairs if there are none."""
    shown = [d for d in differences if own in (d["a"], d["b"])] or differences
    rows: dict[str, dict[str, str]] = {}
    for d in shown:
        verdict = f"{d['better']} is better" if d["established"] else "not established"
        text = cell(d, number if d["figure"] == "return" else points)
        rows.setdefault(f"{d['a']} minus {d['b']}", {})[d["figure"].replace("_", " ")] = f"{text}\n{verdict}"
    note = (
        f"Rates in points. Intervals are corrected for {len(differences)} comparisons (Bonferroni). "
        "'Not established' does not mean equal: more episodes or seeds may tell them apart."
    ) + " The report has every pair." * (len(shown) < len(differences))
    header = ["", *next(iter(rows.values()))]
    return Table(
        "Paired differences", header, [[pair, *cells.values()] for pair, cells in rows.items()], note
    )


def _exploitation(planners: dict[str, Exploitation]) -> Table:
    header = ["", "plans", "imagined return", "realised return", "optimism"]
    header += ["predicted collision", "realised collision", "Brier score"]
    rows = [
        [
            name,
            str(audit["plans"]),
            cell(audit["imagined_return"]),
            cell(audit["realised_return"]),
            cell(audit["optimism"]),
            cell(audit["predicted_collision"], percent),
            cell(audit["realised_collision"], percent),
            cell(audit["brier"]),
        ]
        for name, audit in planners.items()
    ]
    note = "Chosen plans, played out without replanning. Optimism is imagined minus realised, by episode."
    return Table("Exploitation of the model", header, rows, note)


def _sweep(settings: list[SweepPoint], smallest: dict[str, int | None]) -> Table:
    header = ["", "horizon", "budget", "model steps", "safe success", "collision", "return", "latency (ms)"]
    rows = [
        [
            *map(str, (point["planner"], point["horizon"], point["budget"], point["model_steps"])),
            cell(point["safe_success"], percent),
            cell(point["collision"], percent),
            cell(point["return"]),
            cell(point["latency_ms"]),
        ]
        for point in settings
    ]
    found = ", ".join(f"{name} {budget or 'none'}" for name, budget in smallest.items())
    return Table(
        "Sweep", header, rows, f"Smallest budget tried with 90% safe success: {found}." if found else ""
    )
