"""A comparison's section of a report, and its figures and tables as files."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import matplotlib

from wmplan.evaluation.comparison import figures, lines, model_figures
from wmplan.evaluation.comparison.conclusion import conclude
from wmplan.evaluation.comparison.results import Comparison
from wmplan.evaluation.comparison.tables import tables
from wmplan.evaluation.utility.scores import FIGURES, UtilityFigures
from wmplan.report import markup
from wmplan.report.aggregate.export import figure_files, interval_columns, table_files, write_files
from wmplan.report.canvas import DRAWING, STYLE, Drawing, as_pictures
from wmplan.report.sections import Section, model_of
from wmplan.runs.folder import RunFolder

_Numbers = dict[str, object]  # a row of a CSV
_FIGURES = ("error", "sweep", "utility", "rollouts", "cost", "exploitation")
_TABLES = ("rows", "paired", "sweep", "cost")
_NAMES = (
    *(f"compare-{name}.{kind}" for name in _FIGURES for kind in ("png", "pdf")),
    *(f"compare-{name}.csv" for name in _TABLES),
)


def section(result: Comparison) -> Section:
    pictures = as_pictures(_drawings(result).values())
    return _texts(result)._replace(pictures=pictures, files=partial(_files, result))


def check_export(path: Path) -> None:
    """Call it before the work."""
    folder = RunFolder(path)
    folder.writable().check(*_NAMES, "tables.tex", "tables.md")


def write_export(path: Path, result: Comparison) -> None:
    """The files of an earlier comparison move to earlier/, also those that this one has no match for."""
    shown = [_texts(result)]
    contents = {
        "tables.tex": markup.as_latex(shown).encode(),
        "tables.md": markup.as_markdown(shown).encode(),
    }
    with DRAWING, matplotlib.rc_context(STYLE):
        contents |= _files(result)
    outdated = [name for name in RunFolder(path).written("compare-*") if name not in contents]
    write_files(path, contents, outdated)


def _texts(result: Comparison) -> Section:
    seeds = ", ".join(str(run["seed"]) for run in result["runs"])
    budget = f"{result['plans']:,} plans" if "plans" in result else f"{result['budget']:,} model steps"
    planning = f"Horizon {result['horizon']}, at most {budget} a decision."
    if models := result.get("models"):
        kind = "checkpoint" if "checkpoints" in result else "model"
        lead = (
            f"{result['env']}, {len(models)} {kind}s, all on the {result['split']} episodes of seed {seeds}."
        )
        settings = {
            (own["horizon"], own["budget"]) for model in models.values() for own in model["rows"].values()
        }
        lead += f" {planning}" * (len(settings) == 1)
    else:
        kind = "planner"
        model = model_of(seeds, result["runs"][0]["env_steps"])
        lead = f"{result['env']}, {model}, on {result['split']} episodes. {planning}"
    return Section(
        f"{kind.capitalize()} comparison",
        lead,
        result["warnings"],
        tables(result),
        [],
        verdict=result.get("verdict"),
        conclusion=conclude(result),
    )


def _drawings(result: Comparison) -> dict[str, Drawing]:
    """Their keys are in `_FIGURES`."""
    bars = f"Bars are 95% intervals over {result['unit']}s."
    against_quality = model_figures.against_quality(result)
    if "models" in result or "plans" in result:
        caption = f"Each line varies one setting and holds the other. {bars}"
        sweep = Drawing(
            "Utility against horizon and compute", caption, model_figures.against_settings(result)
        )
    else:
        caption = "Lines join one planner's budgets. The run's own horizon and budget are among the points."
        sweep = Drawing("Against compute", caption, figures.sweep(result))
    return {
        "error": Drawing(
            "Utility against model error",
            "Error is in standard deviations, on one set of episodes for all. Decisions are of each model's "
            f"own candidates, played in the real env; 1 is a perfect order. {bars}",
            against_quality,
        ),
        "sweep": sweep,
        "utility": Drawing(
            "Models" if "models" in result else "Planners",
            bars,
            figures.by_planner(result),
            folded=against_quality is not None,
        ),
        "rollouts": Drawing(
            "Error against horizon",
            "Open loop, on the shared episodes.",
            model_figures.errors(result),
            folded=against_quality is not None,
        ),
        "cost": Drawing(
            "Return against cost",
            "Lines join one planner's cost budgets, which the dotted lines mark.",
            figures.return_against_cost(result),
        ),
        "exploitation": Drawing(
            "Imagined against realised",
            "On the dashed line the model is right. The reliability bars are over episodes.",
            figures.exploitation(result),
            folded=True,
        ),
    }


def _files(result: Comparison) -> dict[str, bytes]:
    drawn = {f"compare-{name}": own.figure for name, own in _drawings(result).items() if own.figure}
    numbers = {f"compare-{name}.csv": _measured(rows) for name, rows in _numbers(result).items()}
    return figure_files(drawn) | table_files(numbers)


def _numbers(result: Comparison) -> dict[str, list[_Numbers]]:
    """Their keys are in `_TABLES`."""
    updates = {own["model"]: own["updates"] for own in result.get("checkpoints", [])}
    of_model = {
        point.row: {
            "updates": updates.get(point.model),
            f"rmse_at_{lines.error_horizon(result)}": point.rmse,
        }
        for point in lines.model_points(result)
    }
    decisions = {  # they were scored at the row's own settings, so a sweep's points lack them
        point.row: interval_columns("rank_correlation", point.rank_correlation)
        for point in lines.model_points(result)
    }

    def row(name: str, figures: UtilityFigures, *settings: str) -> _Numbers:
        given: Mapping[str, object] = figures
        columns = {"row": name} | {key: given.get(key) for key in (*settings, "model_steps", "episodes")}
        for figure in FIGURES:
            columns |= interval_columns(figure, figures[figure])
        return columns | interval_columns("cost", figures["cost"]) | of_model.get(name, {})

    effects = [
        {"row": effect["row"], **own} for effect in result.get("effects", []) for own in effect["paired"]
    ]
    return {
        "rows": [row(name, figures) | decisions.get(name, {}) for name, figures in result["utility"].items()],
        "paired": [*map(dict, result["paired"]), *effects],
        "sweep": [row(own["row"], own, "horizon", "budget", "plans") for own in result["sweep"]],
        "cost": [row(own["row"], own, "cost_budget") for own in result.get("cost_sweep", [])],
    }


def _measured(rows: Sequence[_Numbers]) -> list[_Numbers]:
    """Without the columns that are empty in every row."""
    kept = {key for row in rows for key, value in row.items() if value is not None}
    return [{key: value for key, value in row.items() if key in kept} for row in rows]
