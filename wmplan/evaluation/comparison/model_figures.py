"""Figures of several models or checkpoints: utility against model error, horizon and compute."""

from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from wmplan.evaluation.comparison import lines
from wmplan.evaluation.comparison.results import Comparison, Setting
from wmplan.evaluation.utility.scores import RATES, FigureName, UtilityFigures
from wmplan.report.canvas import GREY, PALETTE, bounds, log_axis, panels, with_bars
from wmplan.report.cells import title

Style = dict[str, Any]
_MOST_TICKS = 6  # up to which each value that was played gets one
_MARKERS = "os^Dv<>P"
_LEGEND_CHARACTERS = {1: 66, 2: 120, 3: 120}  # that fit on a line below that many panels
_LEGEND_LINE = 0.22  # inches


def model_colours(result: Comparison) -> dict[str, Any]:
    """The checkpoints of one model get darker as it trains."""
    models = list(result.get("models", {}))
    if len({own["of"] for own in result.get("checkpoints", [])}) == 1:
        return dict(
            zip(models, matplotlib.colormaps["viridis"](np.linspace(0.9, 0, len(models))), strict=True)
        )
    return dict(zip(models, cycle(PALETTE)))


def row_styles(result: Comparison) -> dict[str, Style]:
    """A colour for each model, and a marker for each planner."""
    points = lines.model_points(result)
    if not points:
        return {
            row: {"color": colour, "marker": "o"} for row, colour in zip(result["utility"], cycle(PALETTE))
        }
    colours = model_colours(result)
    markers = dict(zip(dict.fromkeys(point.planner for point in points), cycle(_MARKERS)))
    styles = {row: {"color": GREY, "marker": "x"} for row in result["utility"]}
    return styles | {own.row: {"color": colours[own.model], "marker": markers[own.planner]} for own in points}


def errors(result: Comparison) -> Figure | None:
    curves = {name: model["error"] for name, model in result.get("models", {}).items() if model["error"]}
    if not curves:
        return None
    figure, (ax,) = panels(1)
    colours = model_colours(result)
    for name, error in curves.items():
        horizons = np.arange(len(error["rmse"])) + 1
        ax.plot(horizons, error["rmse"], "o-", color=colours[name], markersize=3)
        ax.plot(horizons, error["persistence_rmse"], "--", color=GREY, linewidth=1)
    ax.set(xlabel="horizon (agent steps)", ylabel="RMSE (standard deviations)")
    ax.locator_params("x", integer=True)
    styles = {name: {"color": colours[name], "marker": "o"} for name in curves}
    _legend(figure, styles | {"persistence": {"color": GREY, "linestyle": "--"}})
    return figure


def against_quality(result: Comparison) -> Figure | None:
    """Utility against training, against rollout error and against the rank correlation of decisions."""
    points = lines.model_points(result)
    updates = {own["model"]: own["updates"] for own in result.get("checkpoints", [])}
    error_label = f"model error: RMSE at horizon {lines.error_horizon(result)}"
    correlations = {own.row: own.rank_correlation for own in points if own.rank_correlation}
    decisions_label = "decisions: rank correlation"
    places: dict[str, dict[str, float]] = {
        error_label: {own.row: own.rmse for own in points if own.rmse is not None},
        decisions_label: {row: interval["mean"] for row, interval in correlations.items()},
        "updates": {own.row: updates[own.model] for own in points if updates},
    }
    places = {label: by_row for label, by_row in places.items() if len(by_row) > 1}
    if not places:
        return None
    name = lines.headline(result["utility"].values(), result["paired"])
    styles = row_styles(result)
    figure, axes = _panels(len(places))
    for ax, (label, by_row) in zip(axes, places.items(), strict=True):
        for row, x in by_row.items():
            bars = {}
            if label == decisions_label:
                mean, low, high = bounds([correlations[row]])
                bars = {"xerr": np.abs([mean - low, high - mean])}
            plot_utility(ax, [x], [result["utility"][row]], name, markersize=6, **styles[row], **bars)
        ax.set(xlabel=label)
        ax.locator_params("x", nbins=5)
    shown = {point.row: styles[point.row] | {"linestyle": ""} for point in points}
    levels = _levels(axes, result, [row for row in result["utility"] if row not in shown], name)
    _legend(figure, shown | levels)
    return figure


def against_settings(result: Comparison) -> Figure | None:
    """A line for each row, against the horizon and against compute."""
    rows = lines.swept_rows(result)
    drawn = {
        setting: {row: list(line.values()) for row in rows if (line := lines.along(result, row, setting))}
        for setting in lines.SETTINGS
    }
    drawn = {setting: by_row for setting, by_row in drawn.items() if by_row}
    if not drawn:
        return None
    name = sweep_headline(result)
    styles = row_styles(result)
    figure, axes = _panels(len(drawn))
    for ax, (setting, by_row) in zip(axes, drawn.items(), strict=True):
        places = set()
        for row, points in by_row.items():
            x = [point[setting] for point in points]
            plot_utility(ax, x, points, name, **styles[row])
            places |= set(x)
        fixed = {lines.held_fixed(result, points[0], setting) for points in by_row.values()}
        _label_setting(ax, setting, sorted(places), f", at {fixed.pop()}" if len(fixed) == 1 else "")
    levels = _levels(axes, result, [row for row in result["utility"] if row not in rows], name)
    _legend(figure, {row: styles[row] for row in rows} | levels)
    return figure


def sweep_headline(result: Comparison) -> FigureName:
    differences = [own for effect in result.get("effects", []) for own in effect["paired"]]
    return lines.headline([*result["sweep"], *result["utility"].values()], differences + result["paired"])


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    """All show utility on one scale."""
    figure, axes = panels(count)
    for ax in axes[1:]:
        ax.sharey(axes[0])
    return figure, axes


def _label_setting(ax: Axes, setting: Setting, places: list[int], remark: str) -> None:
    if setting == "horizon":
        ax.set(xlabel=f"horizon (agent steps){remark}")
        ax.locator_params("x", integer=True)
    else:
        ax.set(xlabel=f"budget (model steps a decision){remark}")
        log_axis(ax, "x")
    if len(places) <= _MOST_TICKS:
        ax.set_xticks(places)
        ax.minorticks_off()


def plot_utility(
    ax: Axes, x: Sequence[float], rows: Iterable[UtilityFigures], name: FigureName, **style: Any
) -> None:
    is_rate = name in RATES
    with_bars(ax, x, [own for row in rows if (own := row[name])], 100 if is_rate else 1, **style)
    ax.set(ylabel=title(name) + " (%)" * is_rate)
    if is_rate:
        ax.set_ylim(-3, 103)


def _levels(axes: Sequence[Axes], result: Comparison, rows: list[str], name: FigureName) -> dict[str, Style]:
    """Draws the rows that have no place along the axis, such as `random`, and returns their styles."""
    styles: dict[str, Style] = {}
    for row, dashes in zip(rows, cycle([":", "--", "-.", "-"])):
        if level := result["utility"][row][name]:
            styles[row] = {"color": GREY, "linestyle": dashes, "linewidth": 1}
            for ax in axes:
                ax.axhline((100 if name in RATES else 1) * level["mean"], **styles[row])
    return styles


def _legend(figure: Figure, styles: dict[str, Style]) -> None:
    """Below the panels. The figure grows by its height, so that many rows do not squeeze them."""
    entry = max(map(len, styles)) + 8  # its handle takes about that many characters
    columns = max(_LEGEND_CHARACTERS[len(figure.axes)] // entry, 1)
    height = -(-len(styles) // columns)
    figure.set_figheight(figure.get_figheight() + _LEGEND_LINE * height)
    handles = [Line2D([], [], markersize=5, **style) for style in styles.values()]
    figure.legend(handles, list(styles), loc="outside lower center", ncols=-(-len(styles) // height))
