"""What the page says about an overview, a run and an evaluation."""

import base64
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple, get_args

from wmplan.report import axes, run_figures
from wmplan.report.aggregate import figures, tables
from wmplan.report.aggregate.curves import SCORES, Clock
from wmplan.report.aggregate.overview import Overview
from wmplan.report.canvas import Drawing, Picture, as_pictures
from wmplan.report.cells import Table
from wmplan.report.clips import Gallery, read_gallery
from wmplan.report.stored import Run, SavedEvaluation
from wmplan.runs.summary import RunInfo, Verdict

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
    verdict: Verdict | None = None
    gallery: Gallery | None = None
    earlier: bool = False  # superseded by a later result
    conclusion: Sequence[str] = ()  # the findings in sentences, which open the section
    files: Callable[[], dict[str, bytes]] = dict  # what --export writes besides its tables, by name


def _how_trained(summary: RunInfo) -> str:
    if "outside" in summary:
        return "trained elsewhere"
    steps = f"{summary['env_steps']:,} env steps"
    if data := summary.get("data"):
        steps = f"{data['train']['steps']:,} steps of {data['source']} (split by {data['split']})"
    return f"{steps}, {summary['updates']:,} updates"


def headline(summary: RunInfo) -> str:
    return (
        f"{summary['env'] or 'No env'}, seed {summary['seed']}: {summary['model']} with {summary['agent']}, "
        f"{_how_trained(summary)}, {summary['wall_seconds']:.0f} s."
    )


def model_of(seeds: str, env_steps: int) -> str:
    """A model that was trained elsewhere or offline took no env steps."""
    return f"the model of seed {seeds}" + f" at {env_steps:,} env steps" * bool(env_steps)


def verdicts(runs: list[Run]) -> list[Table]:
    """One row for each run that has a verdict."""
    rows = [
        [str(run.folder.path), verdict["label"], verdict["blame"] or "", verdict["reasons"][0]]
        for run in runs
        if run.summary and (verdict := run.summary.get("verdict"))
    ]
    return [Table("Verdicts", ["run", "verdict", "to blame", "first reason"], rows)] if rows else []


def overview_drawings(overview: Overview) -> dict[str, Drawing]:
    """Each key is the file name under which the drawing is exported."""
    groups, references, _ = overview
    drawings = {}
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
    if not run.summary:
        reached = f", at {run.env_steps:,} env steps" if run.env_steps else ""
        return Section(name, "", [f"This run is unfinished{reached}."], [], pictures, config)
    section = summary_section(name, run.summary)
    gallery = read_gallery(run.folder) if with_pictures else None
    return section._replace(pictures=pictures, config=config, gallery=gallery)


def summary_section(title: str, summary: RunInfo) -> Section:
    shown = axes.summary_tables(summary)
    return Section(title, headline(summary), summary["warnings"], shown, [], verdict=summary.get("verdict"))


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
            "Learning curve",
            "Bands are 95% intervals over validation episodes, cut off where they would flatten the curve. "
            "The final test and the controls are on test episodes.",
            run_figures.learning_curve(run.history, run.summary or {}),
        ),
        Drawing(
            "Real and imagined paths",
            "The first held-out episodes. The model is given the true actions and no further observation. "
            "A scene is drawn as it starts.",
            run_figures.real_and_imagined(paths["panels"] if paths else []),
            folded=True,
        ),
        Drawing(
            "Utility against rollout error",
            "One point for each validation during training, both figures from the same episodes. Bars are "
            "95% intervals, cut off where they would flatten the points.",
            run_figures.utility_against_error(run.history),
            folded=True,
        ),
    ]
    return as_pictures(drawings) + axes.pictures(run.summary or {})


def evaluation_section(saved: SavedEvaluation) -> Section:
    of = saved["of"]
    scores = saved["axes"]
    changed = "".join(f", {key}={value}" for key, value in of["changed"].items())
    lead = f"{of['env']}, {model_of(str(of['seed']), of['env_steps'])}{changed}."
    pictures = axes.pictures(scores)
    if verdict := scores.get("verdict"):
        return Section("Evaluation", lead, [], axes.summary_tables(scores), pictures, verdict=verdict)
    unfolded = [picture._replace(folded=False) for picture in pictures]  # each axis here was asked for
    return Section("Evaluation", lead, [], axes.every_table(scores), unfolded)
