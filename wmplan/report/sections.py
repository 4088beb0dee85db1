"""What the page says about an overview, a run and a comparison."""

import base64
from itertools import product
from typing import Any, NamedTuple, get_args

from matplotlib.figure import Figure

from wmplan.report import (
    compare_figures,
    group_figures,
    group_tables,
    monitor_figures,
    monitor_tables,
    physics_figures,
    role_figures,
    run_figures,
    study,
    tables,
    video_tables,
)
from wmplan.report.canvas import as_web_image
from wmplan.report.curves import SCORES, Clock
from wmplan.report.overview import Overview
from wmplan.report.stored import Run

_CURVES = "A mean spans only what all finished seeds cover; thin lines are single seeds beyond it."
_CLOCKS = {
    "env_steps": ("env steps", ""),
    "wall_seconds": ("wall clock", " Time includes compiling and validation, on whatever machine ran it."),
}


class Drawing(NamedTuple):
    title: str
    caption: str
    figure: Figure


class Picture(NamedTuple):
    title: str
    caption: str
    data: str  # base64
    kind: str = "png"


class Section(NamedTuple):
    title: str
    lead: str
    warnings: list[str]
    tables: list[tables.Table]
    pictures: list[Picture]
    config: str = ""
    folded: bool = False


def _pictures(*entries: tuple[str, str, Figure | None]) -> list[Picture]:
    images = [(title, caption, as_web_image(figure)) for title, caption, figure in entries if figure]
    return [
        Picture(title, caption, base64.b64encode(x.content).decode(), x.kind) for title, caption, x in images
    ]


def overview_drawings(overview: Overview) -> dict[str, Drawing]:
    """By the name that each is exported under."""
    groups, references, drawings = overview.groups, overview.references, {}
    for score, clock in product(SCORES, get_args(Clock)):
        if figure := group_figures.learning_curves(groups, references, clock, score):
            axis, remark = _CLOCKS[clock]
            title = f"{score.replace('_', ' ').capitalize()} against {axis}"
            drawings[f"{score}-{axis.replace(' ', '_')}"] = Drawing(title, _CURVES + remark, figure)
    for number, aggregate in enumerate(overview.numbers["aggregates"], 1):
        drawings[f"across_tasks-{number}"] = Drawing(
            f"IQM and performance profile: {aggregate['title']}",
            "Final test scores. Bars and bands are 95% stratified bootstrap intervals.",
            group_figures.across_tasks(aggregate, group_figures.styles(groups, references)),
        )
    return drawings


def overview_section(title: str, overview: Overview, drawings: dict[str, Drawing]) -> Section:
    lead = "Runs are averaged only if they are seeds of one experiment. A name says which settings differ."
    numbers = overview.numbers
    return Section(
        title, lead, numbers["warnings"], group_tables.overview(numbers), _pictures(*drawings.values())
    )


def run_section(run: Run, name: str, with_pictures: bool) -> Section:
    pictures = _video(run) + _run_pictures(run) if with_pictures else []
    config = run.folder.config.read_text(encoding="utf-8-sig")
    if not (summary := run.summary):
        warning = f"This run is unfinished, at {run.env_steps:,} env steps."
        return Section(name, "", [warning], [], pictures, config)
    return Section(
        name, tables.headline(summary), summary["warnings"], tables.scores(summary), pictures, config
    )


def _video(run: Run) -> list[Picture]:
    video = run.summary and run.folder.read_bytes("dream.webp")
    caption = (
        "A column for each episode. From the top: the real frames, the model's, and their difference. "
        "The dream is open loop under the real actions."
    )
    return (
        [Picture("Truth, dream and error", caption, base64.b64encode(video).decode(), "webp")]
        if video
        else []
    )


def _run_pictures(run: Run) -> list[Picture]:
    drawn = (run.summary and run.folder.read_json("paths.json")) or {"panels": []}
    fidelity = run.summary["fidelity"] if run.summary else None
    return _pictures(
        (
            "Real and imagined paths",
            "The first held-out episodes. The model is given the true actions and no further observation. "
            "A scene is drawn as it starts.",
            run_figures.real_and_imagined(drawn["panels"]),
        ),
        (
            "Learning curve",
            "Bands are 95% intervals over validation episodes.",
            run_figures.learning_curve(run.history),
        ),
        (
            "PSNR and SSIM against horizon",
            "Open loop on held-out episodes; higher is better. Persistence repeats the last real frame.",
            run_figures.likeness_against_horizon(fidelity),
        ),
        (
            "Error against horizon",
            "Open loop. Persistence predicts that nothing changes. The linear model is a least-squares fit "
            "to other episodes of the same kind.",
            run_figures.error_against_horizon(fidelity),
        ),
        _surprise(run.summary or {}),
        (
            "Utility against rollout error",
            "One point for each validation during training, both figures from the same episodes.",
            run_figures.utility_against_error(run.history),
        ),
    )


def _surprise(result: dict[str, Any]) -> tuple[str, str, Figure | None]:
    caption = "Medians and quartiles over pairs. Twins are identical up to the grey line."
    return "Surprise over time", caption, physics_figures.surprise_over_time(result.get("plausibility"))


def evaluation_section(saved: dict[str, Any]) -> Section:
    of, result = saved["of"], saved["axes"]
    changed = "".join(f", {key}={value}" for key, value in of["changed"].items())
    lead = f"{of['env']}, the model of seed {of['seed']} at {of['env_steps']:,} env steps{changed}."
    caption = "The model is frozen. The grey line marks the world it was trained in; bars are 95% intervals."
    pictures = _pictures(
        _surprise(result),
        ("Under shift", caption, physics_figures.against_shift(result.get("shift"))),
        (
            "Roles",
            "Bars are 95% intervals. On the dashed line the dream is right.",
            role_figures.roles(result.get("roles")),
        ),
    )
    return Section("Evaluation", lead, [], tables.scores(result), pictures)


def comparison_section(result: dict[str, Any]) -> Section:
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


def monitor_section(result: dict[str, Any]) -> Section:
    logs, drawn = len(result["files"]), len(result["traces"])
    lead = f"{logs} log(s), {result['rows']:,} scored rows, {result['alarm_rows']:,} of them in alarm."
    caption = "Grey: training rows. Orange: labelled faults. Red: alarms, which start at a score of 1."
    pictures = _pictures(
        (
            "Lead time against false alarms",
            "Each detector at 0.5 to 3 times its threshold; the large dot is the threshold itself.",
            monitor_figures.lead_against_false_alarms(result),
        ),
        ("Error against horizon", "", monitor_figures.forecasts(result["fidelity"])),
    )
    for trace in result["traces"]:  # one at a time, since each figure is large
        pictures += _pictures((trace["file"], caption, monitor_figures.signals(trace)))
    lead += f" The first {drawn} are drawn." * (drawn < logs)
    return Section("Monitor", lead, result["warnings"], monitor_tables.tables(result, 500), pictures)


def video_section(result: dict[str, Any]) -> Section:
    lead = f"{result['generated']} against {result['reference']}."
    return Section("Video metrics", lead, [], video_tables.video(result), [])


def study_section(result: dict[str, Any]) -> Section:
    pictures = _pictures(
        (
            "Which metric predicts usefulness",
            "Spearman correlations over models, with 95% intervals. Each metric is turned so that more is "
            "better.",
            study.correlations(result),
        ),
        ("The best predictors", "One point for each model.", study.best_predictors(result)),
    )
    return Section(
        "Good-looking against useful",
        study.headline(result),
        result["warnings"],
        study.tables(result),
        pictures,
    )
