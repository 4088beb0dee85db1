"""Figures of one run. Each returns None when the run did not measure what it shows."""

from collections.abc import Mapping
from itertools import cycle, pairwise
from typing import Any, Literal, TypedDict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Polygon

from wmplan.metrics.intervals import Interval
from wmplan.report.canvas import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PALETTE,
    RATE_COLOURS,
    RED,
    bounds,
    log_axis,
    panels,
    scale_to_means,
    with_bars,
)
from wmplan.report.cells import number
from wmplan.report.controls import TITLES
from wmplan.report.stored import StoredRow

HEADLINE_HORIZON = 10  # where a single number stands for a curve of rollout error
ROLE_COLOURS = {"obstacle": "#9ca3af", "goal": "#a7e3c8", "robot": "#9ecae9"}
_FINAL_TEST: dict[str, Any] = {"color": "black", "marker": "D", "linestyle": "", "label": "final test"}
_LEVEL_DASHES = {"idle": "--", "random": ":"}  # the controls that training does not change

Points = list[list[float]]  # [n 2]
_Clock = Literal["env_steps", "updates"]
_Outcome = Literal["success", "collision", "return"]
_RATES: tuple[_Outcome, ...] = ("success", "collision")


class Shape(TypedDict):
    role: str
    points: Points  # a polyline, thickened by the radius
    radius: float


class PathPanel(TypedDict):
    """A panel of paths.json. Points are positions in a scene or, without shapes, pairs of step and value."""

    title: str
    shapes: list[Shape]
    real: Points
    imagined: list[Points]  # one open-loop rollout from each of several starts
    collisions: Points


def _measured(rows: list[StoredRow], name: _Outcome) -> list[tuple[StoredRow, Interval]]:
    """The validations that measured `name`, each with its interval."""
    return [(row, interval) for row in rows for own in row["utility"].values() if (interval := own[name])]


def _rates(rows: list[StoredRow]) -> list[_Outcome]:
    return [name for name in _RATES if _measured(rows, name)]


def _has_episodes(row: StoredRow) -> bool:
    return any(own["episodes"] for own in row.get("utility", {}).values())


def learning_curve(history: list[StoredRow], summary: Mapping[str, Any]) -> Figure | None:
    """The `summary` gives the final test and the controls. It is empty while the run is unfinished."""
    rows = [row for row in history if "utility" in row]
    if not rows:
        return None
    clock: _Clock = "env_steps" if history[-1]["env_steps"] else "updates"  # offline runs take no env steps
    figure, axes = panels(3 if _rates(rows) else 2 if _has_episodes(rows[0]) else 1, height=3.4)

    def band(ax: Axes, name: _Outcome, scale: float, colour: str, label: str) -> None:
        measured = _measured(rows, name)
        steps = [row[clock] for row, _ in measured]
        mean, low, high = bounds([interval for _, interval in measured], scale)
        ax.plot(steps, mean, "o-", color=colour, markersize=4, label=label)
        ax.fill_between(steps, low, high, color=colour, alpha=0.12, linewidth=0)

    if clock == "env_steps":
        trained = np.array([[row[clock], row["train_return"]] for row in history], float)
        axes[0].plot(*trained.T, ".", color=GREY, markersize=4, label="collection")
    if len(axes) > 1:
        band(axes[0], "return", 1, BLUE, "validation")
        for test in summary.get("utility", {}).values():
            if test["return"]:
                with_bars(axes[0], [summary[clock]], [test["return"]], **_FINAL_TEST)
        scale_to_means(axes[0])
        _draw_levels(axes[0], summary.get("controls", {}))
        axes[0].set_ylabel("return")
    for name in _rates(rows):
        band(axes[1], name, 100, RATE_COLOURS[name], name)
        axes[1].set(ylabel="% of validation episodes", ylim=(-3, 103))
    for ax in axes:
        ax.set_xlabel(clock.replace("_", " "))
        ax.locator_params("x", nbins=4)
        ax.update_datalim([(0, 0)], updatey=False)  # every panel starts where training does
    if len(axes) > 1:  # the returns have too many entries to fit in their panel
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper left", ncols=5)
    if _rates(rows):
        axes[1].legend()
    _draw_losses(axes[-1], history, clock)
    return figure


def _draw_levels(ax: Axes, controls: Mapping[str, Any]) -> None:
    """The controls' returns. One that is so far off that it would flatten the curve is in the legend only."""
    low, high = ax.get_ylim()
    span = high - low
    limits = [low, high]
    for name, dashes in _LEVEL_DASHES.items():
        if name not in controls:
            continue
        level = controls[name]["return"]["mean"]
        label = f"{TITLES[name]}: {number(level)}"
        if low - span <= level <= high + span:
            limits += [level - 0.05 * span, level + 0.05 * span]
        else:
            label += ", off the scale"
        ax.axhline(level, color=ORANGE, linestyle=dashes, linewidth=1.4, label=label)
    ax.set_ylim(min(limits), max(limits))


def _draw_losses(ax: Axes, history: list[StoredRow], clock: _Clock) -> None:
    """Draws each term, since in a sum a falling actor loss could hide a rising model loss."""
    terms = sorted({term for row in history for term, value in row["loss"].items() if value})
    for term, colour in zip(terms, cycle(PALETTE)):
        points = [(row[clock], row["loss"][term]) for row in history if term in row["loss"]]
        ax.plot(*np.array(points, float).T, ".-", color=colour, linewidth=1, markersize=2, label=term)
    ax.set_yscale("symlog", linthresh=0.001)
    ax.yaxis.set_major_formatter("{x:g}")
    ax.set_ylabel("training loss")
    if terms:
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8, handlelength=1, labelspacing=0.2)


def utility_against_error(history: list[StoredRow]) -> Figure | None:
    rows = [row for row in history if _has_episodes(row) and row["fidelity"]]
    if not rows:
        return None

    def rmse(row: StoredRow) -> list[float]:
        return row["fidelity"]["rmse"] if row["fidelity"] else []

    horizon = min(HEADLINE_HORIZON, *(len(rmse(row)) for row in rows))
    names = _rates(rows) or ["return"]
    figure, axes = panels(len(names))
    for ax, name in zip(axes, names, strict=True):
        measured, is_rate = _measured(rows, name), name != "return"
        errors = [rmse(row)[horizon - 1] for row, _ in measured]
        intervals, scale = [interval for _, interval in measured], 100 if is_rate else 1
        with_bars(ax, errors, intervals, scale, color=RATE_COLOURS.get(name, BLUE), linestyle="")
        for i in {0, len(measured) - 1}:
            text, xy = f"{measured[i][0]['env_steps']:,} steps", (errors[i], scale * intervals[i]["mean"])
            ax.annotate(text, xy, (4, 4), textcoords="offset points", fontsize=8)
        if not is_rate:
            scale_to_means(ax)
        ax.set(xlabel=f"RMSE at horizon {horizon}", ylabel=name + " (%)" * is_rate)
        if min(errors) > 0:
            log_axis(ax, "x")
    return figure


def real_and_imagined(drawn: list[PathPanel]) -> Figure | None:
    if not drawn:
        return None
    extent = np.ptp(np.concatenate([shape["points"] for shape in drawn[0]["shapes"]] or [[[0, 0]]]), axis=0)
    is_long = extent[0] > 4 * extent[1] and all(np.ptp(panel["real"], axis=0)[0] > 5 for panel in drawn)
    figure, axes = panels(len(drawn), *((2, 1.4) if is_long else (3, 3.0)))
    for ax, panel in zip(axes, drawn, strict=True):
        for shape in panel["shapes"]:
            _draw_shape(
                ax, np.array(shape["points"]), shape["radius"], ROLE_COLOURS.get(shape["role"], GREEN)
            )
        ax.plot(*np.array(panel["real"]).T, color=BLUE, linewidth=2.5, label="real")
        for i, path in enumerate(panel["imagined"]):
            label = None if i else "imagined, open loop from each dot"
            x, y = np.array(path).T
            ax.plot(x, y, "--o", color=ORANGE, linewidth=1.4, markersize=4, markevery=[0], label=label)
        ax.plot(
            *np.reshape(panel["collisions"], (-1, 2)).T, "x", color=RED, markeredgewidth=2, label="collision"
        )
        ax.set_title(panel["title"])
        if panel["shapes"]:
            ax.set_aspect("equal", "datalim")
            ax.set_axis_off()
        else:
            ax.set_xlabel("agent step")
    handles, labels = axes[0].get_legend_handles_labels()
    shown = 3 if drawn[0]["shapes"] else 2  # collisions are marked on scenes only
    figure.legend(handles[:shown], labels[:shown], loc="outside lower center", ncols=3)
    return figure


def _draw_shape(ax: Axes, points: np.ndarray, radius: float, colour: str) -> None:
    for point in points:
        ax.add_patch(Circle(point, radius, color=colour, linewidth=0))
    for start, end in pairwise(points):
        side = radius * (end - start)[::-1] * [-1, 1] / max(np.linalg.norm(end - start), 1e-9)
        ax.add_patch(Polygon([start + side, end + side, end - side, start - side], color=colour, linewidth=0))
