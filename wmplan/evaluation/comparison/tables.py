"""The tables of a comparison. The terminal shows those that are not folded."""

from wmplan.evaluation.comparison import lines
from wmplan.evaluation.comparison.errors import SharedError
from wmplan.evaluation.comparison.exploitation import Exploitation
from wmplan.evaluation.comparison.paired import PairedDifference
from wmplan.evaluation.comparison.results import ComparedModel, Comparison, CostPoint
from wmplan.evaluation.utility.report import goal_cells
from wmplan.evaluation.utility.report import table as utility_table
from wmplan.evaluation.utility.scores import RATES, FigureName, UtilityFigures
from wmplan.report.cells import NOT_MEASURED, Table, cell, number, percent, points, title, two

_LONGEST_OPEN = 12  # rows of a sweep


def tables(result: Comparison) -> list[Table]:
    costs = {
        name: {"model steps": str(own["model_steps"]), "latency (ms)": cell(own["latency_ms"])}
        for name, own in result["utility"].items()
    }
    utility = utility_table(result["utility"], f"{result['unit']}s", costs)
    found = [_overview(result), utility._replace(title="Utility in full", folded=True)]
    if models := result.get("models"):
        found += [_errors(models, lines.error_horizon(result)), _decisions(models)]
    if result["paired"]:
        found.append(_paired("Paired differences", result["paired"]))
    for effect in result.get("effects", []):
        found.append(
            _paired(f"Paired differences between {effect['setting']}s of {effect['row']}", effect["paired"])
        )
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
        found.append(_sweep(result))
    if "cost_sweep" in result:
        found.append(_cost_sweep(result["cost_sweep"]))
    return [table for table in map(_measured, found) if table.rows]


def _measured(table: Table) -> Table:
    """Without the rows and columns in which nothing was measured."""

    def has_any(cells: list[str]) -> bool:
        return any(text not in (NOT_MEASURED, "") for text in cells)

    rows = [row for row in table.rows if has_any(row[1:])]
    kept = [index for index in range(len(table.header)) if has_any([row[index] for row in rows])]
    header, *rows = ([row[index] for index in kept] for row in [table.header, *rows])
    return table._replace(header=header, rows=rows)


def _utility_cells(figures: UtilityFigures) -> dict[str, str]:
    """Safe success stands for success too, so that a row fits on a line."""
    names: list[FigureName] = [
        "safe_success" if figures["safe_success"] else "success",
        "collision",
        "return",
    ]
    cells = {title(name): cell(figures[name], percent if name in RATES else number) for name in names}
    if by_goal := goal_cells(figures):
        return by_goal | {"collision": cells["collision"]}
    return cells | {"cost": cell(figures["cost"])}


def _overview(result: Comparison) -> Table:
    """A line for each row, and for each model that has none."""
    models = result.get("models", {})
    horizon = lines.error_horizon(result)
    error_title = f"RMSE at {horizon}"
    rows: dict[str, dict[str, str]] = {}
    for name, model in models.items():
        error = cell(model["error"]["rmse"][horizon - 1] if model["error"] else None)
        rows |= {row: {error_title: error} for row in model["rows"] or [name]}
    for point in lines.model_points(result):
        if point.row == models[point.model]["lead"]:
            rows[point.row]["decisions"] = cell(
                point.rank_correlation and point.rank_correlation["mean"], two
            )
    for name, figures in result["utility"].items():
        rows[name] = rows.get(name, {}) | _utility_cells(figures)
    header = list({key: None for row in rows.values() for key in row})
    note = f"95% intervals over {result['unit']}s."
    if any(point.rank_correlation for point in lines.model_points(result)):
        note += " 'Decisions' is the rank correlation of imagined and real value."
    shown = [[name, *(row.get(key, "") for key in header)] for name, row in rows.items()]
    return Table("Utility", ["", *header], shown, note + _caveats(result))


def _caveats(result: Comparison) -> str:
    text = ""
    if diverged := [
        f"{name} {own['diverged']}" for name, own in result["utility"].items() if own["diverged"]
    ]:
        text += f" Diverged episodes, counted as failures: {', '.join(diverged)}."
    if repeated := [name for name, own in result["utility"].items() if own["identical"]]:
        text += f" Every seed gave the same episode for {', '.join(repeated)}, so that is one trial."
    return text


def _errors(models: dict[str, ComparedModel], horizon: int) -> Table:
    header = [
        "",
        "model",
        "planner",
        "env steps",
        "RMSE at 1",
        f"RMSE at {horizon}",
        f"persistence at {horizon}",
    ]

    def error_cells(error: SharedError | None) -> list[str]:
        if not error:
            return [NOT_MEASURED] * 4
        steps = error["tolerance_horizon"]
        persistence = error["persistence_rmse"][horizon - 1]
        within = f"{'at least ' * (steps == len(error['rmse']))}{steps}"
        return [*map(number, (error["rmse"][0], error["rmse"][horizon - 1], persistence)), within]

    rows = []
    for name, model in models.items():
        planners = ", ".join(own["planner"] for own in model["rows"].values()) or "none: no reward"
        trained = f"{model['env_steps']:,}" if model["env_steps"] else ""
        rows.append([name, model["kind"], planners, trained, *error_cells(model["error"])])
    note = (
        "Rollout error is on one set of episodes, from each model's agent and from random actions in equal "
        "shares, and in their standard deviations. It therefore differs from that in a run's own report."
    )
    return Table("Models and their rollout error", [*header, "tolerance horizon"], rows, note, folded=True)


def _decisions(models: dict[str, ComparedModel]) -> Table:
    header = ["", "rank correlation", "regret", "relative regret", "missed collisions", "invented collisions"]
    rows = [
        [
            model["lead"] or name,
            cell(own["rank_correlation"], two),
            cell(own["regret"]),
            cell(own["relative_regret"], percent),
            cell(own["missed_collisions"], percent),
            cell(own["invented_collisions"], percent),
            cell(own["good_horizon"]),
        ]
        for name, model in models.items()
        if (own := model["decisions"])
    ]
    note = "Each model's own candidates, from states that its agent reached, played whole in the real env."
    return Table("Decisions of each model", [*header, "good up to horizon"], rows, note, folded=True)


def _paired(heading: str, differences: list[PairedDifference]) -> Table:
    rows: dict[str, dict[str, str]] = {}
    for d in differences:
        verdict = f"{d['better']} is better" if d["established"] else "not established"
        text = cell(d, points if d["figure"] in RATES else number)
        rows.setdefault(f"{d['a']} minus {d['b']}", {})[title(d["figure"])] = f"{text}\n{verdict}"
    note = (
        f"Rates in points. Intervals are corrected for {len(differences)} comparisons (Bonferroni). "
        "'Not established' does not mean equal: more episodes or seeds may tell them apart."
    )
    header = ["", *next(iter(rows.values()))]
    return Table(
        heading, header, [[pair, *cells.values()] for pair, cells in rows.items()], note, folded=True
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
    return Table("Exploitation of the model", header, rows, note, folded=True)


def _sweep(result: Comparison) -> Table:
    swept = result["sweep"]
    rows = [
        [
            point["row"],
            *map(str, (point["horizon"], point["budget"], point["plans"] or "", point["model_steps"])),
            *_utility_cells(point).values(),
            cell(point["latency_ms"]),
            ", ".join(point["beats"] or []),
        ]
        for point in swept
    ]
    header = [
        "",
        "horizon",
        "budget",
        "plans",
        "model steps",
        *_utility_cells(swept[0]),
        "latency (ms)",
        "beats",
    ]
    notes = []
    if any(point["beats"] for point in swept):
        notes.append(
            "'Beats' lists the established differences at one horizon and budget, in safe success or else in "
            "success or return, corrected for all such pairs."
        )
    if any(result["smallest_budget"].values()):
        found = "; ".join(f"{name}: {budget or 'none'}" for name, budget in result["smallest_budget"].items())
        notes.append(f"Smallest budget tried with 90% safe success: {found}.")
    return Table(
        "Sweep", header, rows, " ".join(notes), folded="models" in result or len(rows) > _LONGEST_OPEN
    )


def _cost_sweep(settings: list[CostPoint]) -> Table:
    rows = [
        [
            point["row"],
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
