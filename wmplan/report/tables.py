"""Results as tables of plain text, which the terminal and the HTML page both show."""

from collections.abc import Callable
from typing import Any

from wmplan.report import physics_tables, role_tables, video_tables
from wmplan.report.cells import NOT_MEASURED, Table, cell, number, percent, points

__all__ = ["NOT_MEASURED", "Table", "cell", "comparison", "headline", "percent", "scores"]

_HORIZONS = (1, 5, 10, 20)
_ERRORS = {
    "rmse": "RMSE",
    "linear_rmse": "linear RMSE",
    "persistence_rmse": "persistence RMSE",
    "mase": "MASE",
    "crps": "CRPS",
}
_LIKENESS = {
    "psnr": "PSNR (dB)",
    "persistence_psnr": "persistence PSNR",
    "ssim": "SSIM",
    "persistence_ssim": "persistence SSIM",
}


def headline(summary: dict[str, Any]) -> str:
    trained = f"{summary['env_steps']:,} env steps"
    if data := summary.get("data"):
        trained = f"{data['train']['steps']:,} steps of {data['source']} (split by {data['split']})"
    return (
        f"{summary['env'] or 'No env'}, seed {summary['seed']}: {summary['model']} with {summary['agent']}, "
        f"{trained}, {summary['updates']:,} updates, {summary['wall_seconds']:.0f} s."
    )


def scores(result: dict[str, Any]) -> list[Table]:
    """The axes that a summary or an evaluation holds."""
    makers: dict[str, Callable[[Any], list[Table]]] = {
        "utility": lambda agents: [_utility(agents)],
        "fidelity": lambda curves: [_fidelity(curves)],
        "plausibility": physics_tables.plausibility,
        "reasoning": physics_tables.reasoning,
        "shift": physics_tables.shift,
        "roles": role_tables.roles,
        "video": video_tables.video,
        "qualification": physics_tables.qualification,
    }
    first = (
        [physics_tables.side_by_side(result)]
        if {"utility", "fidelity", "plausibility"} <= result.keys()
        else []
    )
    return first + [table for axis, make in makers.items() if axis in result for table in make(result[axis])]


def _utility(agents: dict[str, Any], over: str = "episodes") -> Table:
    first = next(iter(agents.values()))
    if not first["episodes"]:
        return Table("Utility", [], [], "Not measured: the run has no env. --set env.id=... names one.")
    kinds = list(first["collision_by_kind"]) if len(first["collision_by_kind"]) > 1 else []

    def cells(figures: dict[str, Any]) -> dict[str, str]:
        row = {
            name.replace("_", " "): cell(figures[name], percent)
            for name in ("success", "collision", "safe_success")
        }
        row |= {"return": cell(figures["return"]), "steps to success": cell(figures["steps_to_success"])}
        row |= {f"collision: {kind}": cell(figures["collision_by_kind"][kind], percent) for kind in kinds}
        if "model_steps" in figures:
            row |= {"model steps": str(figures["model_steps"]), "latency (ms)": cell(figures["latency_ms"])}
        return row

    note = f"{first['episodes']} held-out episodes; 95% intervals over {over}."
    if diverged := [
        f"{name} {figures['diverged']}" for name, figures in agents.items() if figures["diverged"]
    ]:
        note += f" Diverged episodes, counted as failures: {', '.join(diverged)}."
    if len(agents) == 1:
        return Table("Utility", ["", *agents], [list(item) for item in cells(first).items()], note)
    return Table(
        "Utility", ["", *cells(first)], [[name, *cells(f).values()] for name, f in agents.items()], note
    )


def _fidelity(curves: dict[str, Any] | None) -> Table:
    if curves is None:
        return Table(
            "Fidelity", [], [], "Not measured: no episode was usable, or no observation channel varies."
        )
    sets = physics_tables.fidelity_sets(curves)
    columns = {key: title for key, title in (_ERRORS | _LIKENESS).items() if curves.get(key)}
    rows = [
        [
            name,
            str(horizon),
            str(own["forecasts"][i]),
            *(number(own[c][i]) if own.get(c) and own[c][i] is not None else "undefined" for c in columns),
        ]
        for name, own in sets.items()
        for i, horizon in enumerate(own["horizon"])
        if horizon in (*_HORIZONS, own["horizon"][-1])
    ]
    within = ", ".join(
        f"{'at least ' * c['censored']}{c['tolerance_horizon']} ({n})" for n, c in sets.items()
    )
    note = (
        "Open loop; RMSE and CRPS are in training standard deviations. Steps for which RMSE stays within the "
        f"tolerance of {curves['tolerance']}: {within}."
    )
    if "linear_rmse" in columns:
        note += " The linear model is a least-squares fit to other episodes of the same kind."
    if "contacts" in curves and not curves["contacts"]:
        note += " Around contacts: not measured, since no episode had one."
    if undefined := curves["mase_by_channel"] and curves["mase_by_channel"][0].count(None):
        note += f" MASE is undefined for {undefined} channel(s) that never change, and leaves them out."
    return Table("Fidelity", ["", "horizon", "starts", *columns.values()], rows, note)


def comparison(result: dict[str, Any], every_pair: bool = False) -> list[Table]:
    tables = [_utility(result["utility"], f"{result['unit']}s")]
    if result["paired"]:
        tables.append(_paired(result["paired"], None if every_pair else result["agent"]))
    if split := result["shortfall"]:
        rows = [
            ["the model's part", cell(split["model"], points), f"oracle less {result['agent']}"],
            ["the planner's part", cell(split["planner"], points), "100% less oracle"],
            ["total", cell(split["total"], points), f"100% less {result['agent']}"],
        ]
        note = "The planner's part includes its horizon, its objective and any episode that cannot be solved."
        tables.append(Table("Shortfall in safe success", ["", "points", "which is"], rows, note))
    if result["exploitation"]:
        tables.append(_exploitation(result["exploitation"]))
    if result["sweep"]:
        tables.append(_sweep(result["sweep"], result["smallest_budget"]))
    return tables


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
