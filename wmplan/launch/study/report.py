"""The leaderboard of a study, and its correlations."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from wmplan.evaluation.video.tables import title as video_title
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
    text = video_title(name)
    for word, shown in _WORDS.items():
        text = text.replace(word, shown)
    return text


def _targets(result: dict[str, Any]) -> dict[str, str]:
    names = {"utility": "planning", "data_engine": "data engine"}
    return {role: f"{names[role]}: {_title(figure)}" for role, figure in result["targets"].items()}


def _ranked(result: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    return sorted(
        result["correlations"].items(), key=lambda x: -(x[1]["utility"]["spearman"] or {"mean": -2})["mean"]
    )


def headline(result: dict[str, Any]) -> str:
    text = f"{len(result['models'])} models of {result['env']}."
    for role, target in _targets(result).items():
        if best := result["best"][role]:
            spearman = cell(result["correlations"][best][role]["spearman"], two)
            text += (
                f" The best predictor of {target.replace(':', '')} is {_title(best)}: Spearman {spearman}."
            )
    return text


def tables(result: dict[str, Any], every_metric: bool = True) -> list[Table]:
    targets, ranked = _targets(result), _ranked(result)
    shown = [name for name, _ in ranked][: None if every_metric else 3]
    models = sorted(
        result["models"], key=lambda model: -model["utility"][result["targets"]["utility"]]["mean"]
    )
    rows = [
        [
            model["name"],
            *(
                cell(model[role][f], number if f == "return" else percent)
                for role, f in result["targets"].items()
            ),
            *(cell(model["cheap"].get(name, {}).get("value")) for name in shown),
        ]
        for model in models
    ]
    note = (
        f"The data engine has {result['trajectories']} imagined trajectories. All models meet the same test "
        "episodes, and their other metrics are taken on one shared set of validation episodes."
    )
    kinds = [(role, kind) for role in targets for kind in ("spearman", "pearson")]
    correlations = [
        [_title(name), c["axis"], *(cell(c[role][kind], two) for role, kind in kinds)]
        + [c["backbone"] or ""] * every_metric
        for name, c in ranked
    ]
    header = ["metric", "axis", *(f"{targets[role]}\n{kind.capitalize()}" for role, kind in kinds)]
    caution = (
        "Each metric is turned so that more is better. One that is the same for all models is not measured. "
        "The 95% intervals treat models as independent, which checkpoints of one run are not, and the best "
        "of many metrics is flattered by the choice. Video metrics are substitutes for WorldArena's."
    )
    return [
        Table("Leaderboard", ["model", *targets.values(), *map(_title, shown)], rows, note, True),
        Table("Correlations", header + ["taken with"] * every_metric, correlations, caution, True),
    ]


def correlations(result: dict[str, Any]) -> Figure | None:
    if not (ranked := _ranked(result)[::-1]):
        return None
    figure, axes = panels(2, height=0.25 * len(ranked) + 1.2)
    for ax, (role, target) in zip(axes, _targets(result).items(), strict=True):
        for axis, colour in _COLOURS.items():
            places = [i for i, (_, c) in enumerate(ranked) if c["axis"] == axis and c[role]["spearman"]]
            mean, low, high = bounds([ranked[i][1][role]["spearman"] for i in places])
            ax.errorbar(
                mean, places, xerr=np.abs([mean - low, high - mean]), fmt="o", color=colour, label=axis
            )
        ax.axvline(0, color=GREY, linewidth=0.8)
        ax.set(
            title=target, xlabel="Spearman correlation", xlim=(-1.05, 1.05), ylim=(-0.7, len(ranked) - 0.3)
        )
        ax.set_yticks(range(len(ranked)), [_title(name) if ax is axes[0] else "" for name, _ in ranked])
    axes[0].legend(loc="upper left")
    return figure


def best_predictors(result: dict[str, Any]) -> Figure | None:
    """The best of each axis."""
    best = {c["axis"]: name for name, c in _ranked(result)[::-1] if c["utility"]["spearman"]}
    if not best:
        return None
    figure, axes = panels(len(best))
    for ax, (axis, name) in zip(axes, sorted(best.items()), strict=True):
        models = [model for model in result["models"] if name in model["cheap"]]
        real = [model["utility"][result["targets"]["utility"]] for model in models]
        with_bars(
            ax,
            [model["cheap"][name]["value"] for model in models],
            real,
            color=_COLOURS[axis],
            linestyle="none",
        )
        ax.set(title=axis, xlabel=_title(name))
    axes[0].set_ylabel(_targets(result)["utility"])
    return figure


def section(result: dict[str, Any]) -> Section:
    pictures = as_pictures(
        [
            Drawing(
                "Which metric predicts usefulness",
                "Spearman correlations over models, with 95% intervals. Each metric is turned so that more "
                "is better.",
                correlations(result),
            ),
            Drawing("The best predictors", "One point for each model.", best_predictors(result)),
        ]
    )
    return Section(
        "Good-looking against useful",
        headline(result),
        result["warnings"],
        tables(result),
        pictures,
    )
