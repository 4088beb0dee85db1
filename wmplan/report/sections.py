"""What the page says about an overview, a run and an evaluation."""

import base64
from itertools import product
from typing import NamedTuple, get_args

from wmplan.report import axes, run_figures
from wmplan.report.aggregate import figures, tables
from wmplan.report.aggregate.curves import SCORES, Clock
from wmplan.report.aggregate.overview import Overview
from wmplan.report.canvas import Drawing, Picture, as_pictures
from wmplan.report.cells import Table
from wmplan.report.stored import Run, SavedEvaluation
from wmplan.runs.summary import RunInfo

_CURVES = "A mean spans only what all finished seeds cover; thin lines are single seeds beyond it."
_CLOCKS = {
    "env_steps": ("env steps", ""),
    "wall_seconds": ("wall clock", " Time includes compiling and validation, on whatever machine ran it."),
}


class Section(NamedTuple):
    title: str
    lead: str
    warnings: list[str]
    tables: list[Table]
    pictures: list[Picture]
    config: str = ""
    folded: bool = False


def headline(summary: RunInfo) -> str:
    trained = f"{summary['env_steps']:,} env steps"
    if data := summary.get("data"):
        trained = f"{data['train']['steps']:,} steps of {data['source']} (split by {data['split']})"
    return (
        f"{summary['env'] or 'No env'}, seed {summary['seed']}: {summary['model']} with {summary['agent']}, "
        f"{trained}, {summary['updates']:,} updates, {summary['wall_seconds']:.0f} s."
    )


def overview_drawings(overview: Overview) -> dict[str, Drawing]:
    """Each key is the file name under which the drawing is exported."""
    groups, references, drawings = overview.groups, overview.references, {}
    for score, clock in product(SCORES, get_args(Clock)):
        if figure := figures.learning_curves(groups, references, clock, score):
            axis, remark = _CLOCKS[clock]
            title = f"{score.replace('_', ' ').capitalize()} against {axis}"
            drawings[f"{score}-{axis.replace(' ', '_')}"] = Drawing(title, _CURVES + remark, figure)
    for number, aggregate in enumerate(overview.numbers["aggregates"], 1):
        drawings[f"across_tasks-{number}"] = Drawing(
            f"IQM and performance profile: {aggregate['title']}",
            "Final test scores. Bars and bands are 95% stratified bootstrap intervals.",
            figures.across_tasks(aggregate, figures.styles(groups, references)),
        )
    return drawings


def overview_section(title: str, overview: Overview, drawings: dict[str, Drawing]) -> Section:
    lead = "Runs are averaged only if they are seeds of one experiment. A name says which settings differ."
    numbers = overview.numbers
    return Section(title, lead, numbers["warnings"], tables.overview(numbers), as_pictures(drawings.values()))


def run_section(run: Run, name: str, with_pictures: bool) -> Section:
    pictures = _video(run) + _run_pictures(run) if with_pictures else []
    config = run.folder.config.read_text(encoding="utf-8-sig")
    if not (summary := run.summary):
        warning = f"This run is unfinished, at {run.env_steps:,} env steps."
        return Section(name, "", [warning], [], pictures, config)
    return Section(name, headline(summary), summary["warnings"], axes.tables(summary), pictures, config)


def _video(run: Run) -> list[Picture]:
    if not run.summary or not (video := run.folder.read_bytes("dream.webp")):
        return []
    caption = (
        "A column for each episode. From the top: the real frames, the model's, and their difference. "
        "The model's rollout is open loop under the real actions."
    )
    return [Picture("Real and imagined frames", caption, base64.b64encode(video).decode(), "webp")]


def _run_pictures(run: Run) -> list[Picture]:
    paths = run.folder.read_json("paths.json") if run.summary else None
    drawings = [
        Drawing(
            "Real and imagined paths",
            "The first held-out episodes. The model is given the true actions and no further observation. "
            "A scene is drawn as it starts.",
            run_figures.real_and_imagined(paths["panels"] if paths else []),
        ),
        Drawing(
            "Learning curve",
            "Bands are 95% intervals over validation episodes.",
            run_figures.learning_curve(run.history),
        ),
        Drawing(
            "Utility against rollout error",
            "One point for each validation during training, both figures from the same episodes.",
            run_figures.utility_against_error(run.history),
        ),
    ]
    return as_pictures(drawings) + axes.pictures(run.summary or {})


def evaluation_section(saved: SavedEvaluation) -> Section:
    of, scores = saved["of"], saved["axes"]
    changed = "".join(f", {key}={value}" for key, value in of["changed"].items())
    lead = f"{of['env']}, the model of seed {of['seed']} at {of['env_steps']:,} env steps{changed}."
    return Section("Evaluation", lead, [], axes.tables(scores), axes.pictures(scores))
