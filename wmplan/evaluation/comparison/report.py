"""The tables of a comparison, and its section of a report."""

from wmplan.evaluation.comparison import figures
from wmplan.evaluation.comparison.errors import SharedError
from wmplan.evaluation.comparison.exploitation import Exploitation
from wmplan.evaluation.comparison.paired import PairedDifference
from wmplan.evaluation.comparison.results import ComparedModel, Comparison, CostPoint, SweepPoint
from wmplan.evaluation.utility.report import table as utility_table
from wmplan.evaluation.utility.scores import RATES
from wmplan.report.canvas import Drawing, as_pictures
from wmplan.report.cells import NOT_MEASURED, Table, cell, number, percent, points, title
from wmplan.report.run_figures import HEADLINE_HORIZON
from wmplan.report.sections import Section, model_of


def section(result: Comparison) -> Section:
    seeds = ", ".join(str(run["seed"]) for run in result["runs"])
    lead = (
        f"{result['env']}, {model_of(seeds, result['runs'][0]['env_steps'])}, on {result['split']} episodes. "
        f"Horizon {result['horizon']}, at most {result['budget']:,} model steps a decision."
    )
    if models := result.get("models"):
        lead = (
            f"{result['env']}, {len(models)} models, all on the {result['split']} episodes of seed {seeds}."
        )
    pictures = as_pictures(
        [
            Drawing(
                "Models" if models else "Planners",
                f"Bars are 95% intervals over {result['unit']}s.",
                figures.by_planner(result),
            ),
            Drawing("Error against horizon", "Open loop, on the shared episodes.", figures.errors(result)),
            Drawing(
                "Against compute",
                "Lines join one planner's budgets. The run's own horizon and budget are among the points.",
                figures.sweep(result),
            ),
            Drawing(
                "Return against cost",
                "Lines join one planner's cost budgets, which the dotted lines mark.",
                figures.return_against_cost(result),
            ),
            Drawing(
                "Imagined against realised",
                "On the dashed line the model is right. The reliability bars are over episodes.",
                figures.exploitation(result),
            ),
        ]
    )
    heading, shown = f"{'Model' if models else 'Planner'} comparison", tables(result, every_pair=True)
    return Section(heading, lead, result.get("warnings", []), shown, pictures, verdict=result.get("verdict"))


def tables(result: Comparison, every_pair: bool = False) -> list[Table]:
    costs = {
        name: {"model steps": str(own["model_steps"]), "latency (ms)": cell(own["latency_ms"])}
        for name, own in result["utility"].items()
    }
    found = [_models(result["models"], result)] if "models" in result else []
    found.append(utility_table(result["utility"], f"{result['unit']}s", costs))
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
    if "cost_sweep" in result:
        found.append(_cost_sweep(result["cost_sweep"]))
    return found


def _models(models: dict[str, ComparedModel], result: Comparison) -> Table:
    errors = [model["error"] for model in models.values() if model["error"]]
    horizon = min([HEADLINE_HORIZON, *(len(error["rmse"]) for error in errors)])
    header = ["", "model", "planner", "RMSE at 1", f"RMSE at {horizon}", f"persistence at {horizon}"]
    header += ["tolerance horizon", *map(title, RATES)]

    def error_cells(error: SharedError | None) -> list[str]:
        if not error:
            return [NOT_MEASURED] * 4
        steps, persistence = error["tolerance_horizon"], error["persistence_rmse"][horizon - 1]
        within = f"{'at least ' * (steps == len(error['rmse']))}{steps}"
        return [*map(number, (error["rmse"][0], error["rmse"][horizon - 1], persistence)), within]

    rows = []
    for name, model in models.items():
        fidelity = error_cells(model["error"])
        for row, setting in model["rows"].items():
            rates = (cell(result["utility"][row][rate], percent) for rate in RATES)
            rows.append([row, model["kind"], setting["planner"], *fidelity, *rates])
        if not model["rows"]:
            rows.append([name, model["kind"], "none: no reward", *fidelity, *[NOT_MEASURED] * len(RATES)])
    note = (
        "Rollout error is on one set of episodes, from each model's agent and from random actions in equal "
        "shares, and in their standard deviations. It therefore differs from that in a run's own report."
    )
    return Table("Models", header, rows, note)


def _paired(differences: list[PairedDifference], own: str | None) -> Table:
    """Shows only the pairs that include the planner `own`, or all pairs if there are none."""
    shown = [d for d in differences if own in (d["a"], d["b"])] or differences
    rows: dict[str, dict[str, str]] = {}
    for d in shown:
        verdict = f"{d['better']} is better" if d["established"] else "not established"
        text = cell(d, points if d["figure"] in RATES else number)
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
            ", ".join(point["beats"]) if "beats" in point else NOT_MEASURED,
        ]
        for point in settings
    ]
    found = ", ".join(f"{name} {budget or 'none'}" for name, budget in smallest.items())
    note = (
        "'Beats' lists the established differences at one horizon and budget, in safe success or else in "
        "success or return, corrected for all such pairs."
    ) + f" Smallest budget tried with 90% safe success: {found}." * bool(found)
    return Table("Sweep", [*header, "beats"], rows, note)


def _cost_sweep(settings: list[CostPoint]) -> Table:
    rows = [
        [
            point["planner"],
            f"{point['cost_budget']:g}",
            cell(point["cost"]),
            cell(point["return"]),
            ", ".join(f"{own['multiplier']:.3g}" + "*" * (not own["kept"]) for own in point["calibrations"]),
        ]
        for point in settings
    ]
    note = (
        "Each run's multiplier on objective.collision_weight was fitted on validation episodes. With a star, "
        "none was shown to keep the budget there."
    )
    return Table("Cost budgets", ["", "cost budget", "cost", "return", "multiplier"], rows, note)
