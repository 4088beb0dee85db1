"""The leaderboard of a study, and its correlations."""

import numpy as np
from matplotlib.figure import Figure

from wmplan.evaluation.video.tables import metric_title
from wmplan.launch.study.results import ROLES, LeaderboardRow, Predictor, Role, StudyResult, target_of
from wmplan.report.canvas import BLUE, GREEN, GREY, ORANGE, Drawing, as_pictures, bounds, panels, with_bars
from wmplan.report.cells import Table, cell, number, percent, two
from wmplan.report.sections import Section

_COLOURS = {"fidelity": BLUE, "plausibility": GREEN, "video": ORANGE}
_WORDS = {
    "rmse": "RMSE at",
    "crps": "CRPS at",
    "auroc": "AUROC",
    "brier": "Brier score",
    "ewm style": "EWM-style",
}


def _title(name: str) -> str:
    text = metric_title(name)
    for word, shown in _WORDS.items():
        text = text.replace(word, shown)
    return text


def _targets(result: StudyResult) -> dict[Role, str]:
    names = {"utility": "planning", "data_engine": "data engine"}
    return {role: f"{names[role]}: {_title(figure)}" for role, figure in result["targets"].items()}


def _ranked(result: StudyResult) -> list[tuple[str, Predictor]]:
    """The best predictor of planning comes first, and those without a correlation come last."""

    def rank(item: tuple[str, Predictor]) -> float:
        spearman = item[1]["utility"]["spearman"]
        return -spearman["mean"] if spearman else np.inf

    return sorted(result["correlations"].items(), key=rank)


def headline(result: StudyResult) -> str:
    text = f"{len(result['models'])} models of {result['env']}."
    for role, target in _targets(result).items():
        if best := result["best"][role]:
            spearman = cell(result["correlations"][best][role]["spearman"], two)
            text += (
                f" The best predictor of {target.replace(':', '')} is {_title(best)}: Spearman {spearman}."
            )
    return text


def tables(result: StudyResult, every_metric: bool = True) -> list[Table]:
    """Without `every_metric`, the tables are narrow enough for a terminal."""
    return [_leaderboard(result, every_metric), _correlation_table(result, every_metric)]


def _leaderboard(result: StudyResult, every_metric: bool) -> Table:
    targets = result["targets"]
    shown = [name for name, _ in _ranked(result)][: None if every_metric else 3]

    def row(model: LeaderboardRow) -> list[str]:
        real = (cell(model[role][x], number if x == "return" else percent) for role, x in targets.items())
        proxies = (model["cheap"][name]["value"] if name in model["cheap"] else None for name in shown)
        return [model["name"], *real, *map(cell, proxies)]

    models = sorted(result["models"], key=lambda model: -target_of(model, "utility", targets)["mean"])
    header = ["model", *_targets(result).values(), *map(_title, shown)]
    note = (
        f"The data engine has {result['trajectories']} imagined trajectories. All models have the same test "
        "episodes, and their other metrics are measured on one shared set of validation episodes."
    )
    return Table("Leaderboard", header, [*map(row, models)], note, True)


def _correlation_table(result: StudyResult, with_backbones: bool) -> Table:
    titles = (f"{target}\n{kind}" for target in _targets(result).values() for kind in ("Spearman", "Pearson"))
    rows = [
        [
            _title(name),
            own["axis"],
            *(cell(x, two) for role in ROLES for x in (own[role]["spearman"], own[role]["pearson"])),
            *[own["backbone"] or ""] * with_backbones,
        ]
        for name, own in _ranked(result)
    ]
    note = (
        "Each metric is signed so that more is better. One that is the same for all models is not measured. "
        "The 95% intervals treat models as independent, which checkpoints of one run are not, and selecting "
        "the best of many metrics overstates it. Video metrics are substitutes for WorldArena's."
    )
    header = ["metric", "axis", *titles, *["measured with"] * with_backbones]
    return Table("Correlations", header, rows, note, True)


def _correlation_figure(result: StudyResult) -> Figure | None:
    if not (ranked := _ranked(result)[::-1]):
        return None
    figure, axes = panels(2, height=0.25 * len(ranked) + 1.2)
    for ax, (role, target) in zip(axes, _targets(result).items(), strict=True):
        for axis, colour in _COLOURS.items():
            own = {
                y: spearman
                for y, (_, predictor) in enumerate(ranked)
                if predictor["axis"] == axis and (spearman := predictor[role]["spearman"])
            }
            mean, low, high = bounds(list(own.values()))
            errors = np.abs([mean - low, high - mean])
            ax.errorbar(mean, list(own), xerr=errors, fmt="o", color=colour, label=axis)
        ax.axvline(0, color=GREY, linewidth=0.8)
        ax.set(
            title=target, xlabel="Spearman correlation", xlim=(-1.05, 1.05), ylim=(-0.7, len(ranked) - 0.3)
        )
        ax.set_yticks(range(len(ranked)), [_title(name) if ax is axes[0] else "" for name, _ in ranked])
    axes[0].legend(loc="upper left")
    return figure


def _best_predictors(result: StudyResult) -> Figure | None:
    """Each axis's best proxy metric against the planner's real performance."""
    best = {c["axis"]: name for name, c in _ranked(result)[::-1] if c["utility"]["spearman"]}
    if not best:
        return None
    figure, axes = panels(len(best))
    for ax, (axis, name) in zip(axes, sorted(best.items()), strict=True):
        models = [model for model in result["models"] if name in model["cheap"]]
        real = [target_of(model, "utility", result["targets"]) for model in models]
        values = [model["cheap"][name]["value"] for model in models]
        with_bars(ax, values, real, color=_COLOURS[axis], linestyle="none")
        ax.set(title=axis, xlabel=_title(name))
    axes[0].set_ylabel(_targets(result)["utility"])
    return figure


def section(result: StudyResult) -> Section:
    pictures = as_pictures(
        [
            Drawing(
                "Which metric predicts usefulness",
                "Spearman correlations over models, with 95% intervals. Each metric is signed so that more "
                "is better.",
                _correlation_figure(result),
            ),
            Drawing("The best predictors", "One point for each model.", _best_predictors(result)),
        ]
    )
    title = "Good-looking against useful"
    return Section(title, headline(result), result["warnings"], tables(result), pictures)
