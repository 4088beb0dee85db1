"""One HTML file, with its pictures inside it and no script."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib
from matplotlib.figure import Figure

from wmplan.core.errors import InputError
from wmplan.report import compare_figures, run_figures, tables
from wmplan.report.canvas import STYLE, as_png
from wmplan.runs.folder import RunFolder, write_text


class Picture(NamedTuple):
    title: str
    caption: str
    png: str  # base64


class Section(NamedTuple):
    title: str
    lead: str
    warnings: list[str]
    tables: list[tables.Table]
    pictures: list[Picture]
    config: str = ""


def write_report(runs: Sequence[str | Path], out: str | Path | None = None) -> Path:
    """By default report.html, in the run's folder for one run and in the working folder for several."""
    path = Path(out or Path(runs[0] if len(runs) == 1 else ".", "report.html"))
    with matplotlib.rc_context(STYLE):
        sections = [section for run in runs for section in _sections(RunFolder(run))]
    RunFolder(path.parent).created()
    templates = jinja2.Environment(loader=jinja2.PackageLoader("wmplan.report", "."), autoescape=True)
    write_text(path, templates.get_template("page.html").render(sections=sections))
    return path


def _sections(folder: RunFolder) -> list[Section]:
    comparison = folder.read_json("compare.json")
    try:
        run = [] if comparison and not folder.config.exists() else [_run(RunFolder.existing(folder.path))]
        return run + ([_comparison(comparison)] if comparison else [])
    except KeyError as error:
        raise InputError(f"The results in {folder.path} are damaged: the entry {error} is missing.") from None


def _pictures(*entries: tuple[str, str, Figure | None]) -> list[Picture]:
    return [
        Picture(title, caption, base64.b64encode(as_png(f)).decode()) for title, caption, f in entries if f
    ]


def _run(folder: RunFolder) -> Section:
    summary, history = folder.read_json("summary.json"), folder.read_lines("metrics.jsonl")
    steps = history[-1]["env_steps"] if history else 0
    if summary and summary["env_steps"] != steps:
        summary = None  # it is of the run as it was before its budget was raised
    drawn = (summary and folder.read_json("paths.json")) or {"panels": []}
    pictures = _pictures(
        (
            "Real and imagined paths",
            "The first held-out episodes. The model is given the true actions and no further observation. "
            "A scene is drawn as it starts.",
            run_figures.real_and_imagined(drawn["panels"]),
        ),
        (
            "Learning curve",
            "Bands are 95% intervals over validation episodes.",
            run_figures.learning_curve(history),
        ),
        (
            "Error against horizon",
            "Open loop on held-out episodes. Persistence predicts that nothing changes.",
            run_figures.error_against_horizon(summary and summary["fidelity"]),
        ),
        (
            "Utility against rollout error",
            "One point for each validation during training, both figures from the same episodes.",
            run_figures.utility_against_error(history),
        ),
    )
    config = folder.config.read_text(encoding="utf-8-sig", errors="replace")
    name = folder.path.resolve().name
    if not summary:
        return Section(name, "", [f"This run is unfinished, at {steps:,} env steps."], [], pictures, config)
    return Section(
        name, tables.headline(summary), summary["warnings"], tables.scores(summary), pictures, config
    )


def _comparison(result: dict[str, Any]) -> Section:
    seeds = ", ".join(str(run["seed"]) for run in result["runs"])
    lead = (
        f"{result['env']}, the model of seed {seeds} at {result['runs'][0]['env_steps']:,} env steps, on "
        f"{result['split']} episodes. Horizon {result['horizon']}, at most {result['budget']:,} model "
        "steps a decision."
    )
    pictures = _pictures(
        ("Planners", f"Bars are 95% intervals over {result['unit']}s.", compare_figures.by_planner(result)),
        ("Against compute", "Lines join one planner's budgets.", compare_figures.sweep(result)),
        (
            "Imagined against realised",
            "On the dashed line the model is right. The reliability bars treat plans as independent.",
            compare_figures.exploitation(result),
        ),
    )
    return Section("Planner comparison", lead, [], tables.comparison(result, every_pair=True), pictures)
