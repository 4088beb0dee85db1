"""Figures of one run. Each returns None when the run did not measure what it shows."""

from itertools import cycle, pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Polygon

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
    with_bars,
)

_ROLE_COLOURS = {"obstacle": "#9ca3af", "goal": "#a7e3c8", "robot": "#9ecae9"}
_HEADLINE_HORIZON = 10


def _validations(history: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Rows with a validation, with the agent's figures moved to the top level."""
    return [row | next(iter(row["utility"].values())) for row in history if "utility" in row]


def _rates(rows: list[dict[str, Any]]) -> list[str]:
    return [name for name in ("success", "collision") if any(row[name] for row in rows)]


def learning_curve(history: list[dict[str, Any]]) -> Figure | None:
    rows = _validations(history)
    if not rows:
        return None
    clock = "env_steps" if history[-1]["env_steps"] else "updates"  # an offline run takes no env steps
    figure, axes = panels(3 if _rates(rows) else 2 if rows[0]["episodes"] else 1)

    def band(ax: Axes, name: str, scale: float, colour: str, label: str) -> None:
        measured = [row for row in rows if row[name]]
        steps, (mean, low, high) = (
            [row[clock] for row in measured],
            bounds([r[name] for r in measured], scale),
        )
        ax.plot(steps, mean, "o-", color=colour, markersize=4, label=label)
        ax.fill_between(steps, low, high, color=colour, alpha=0.15, linewidth=0)

    if clock == "env_steps":
        trained = np.array([[row[clock], row["train_return"]] for row in history], float)
        axes[0].plot(*trained.T, ".", color=GREY, markersize=4, label="collection")
    if len(axes) > 1:
        band(axes[0], "return", 1, BLUE, "validation")
        axes[0].set_ylabel("return")
    for name in _rates(rows):
        band(axes[1], name, 100, RATE_COLOURS[name], name)
        axes[1].set(ylabel="% of validation episodes", ylim=(-3, 103))
    for ax in axes:
        ax.set_xlabel(clock.replace("_", " "))
        ax.locator_params("x", nbins=4)
    for ax in axes[:-1]:
        ax.legend()
    _draw_losses(axes[-1], history, clock)
    return figure


def _draw_losses(ax: Axes, history: list[dict[str, Any]], clock: str) -> None:
    """Term by term: a sum would let a falling actor loss, which is negative, hide a rising model loss."""
    terms = sorted({term for row in history for term, value in row["loss"].items() if value})
    for term, colour in zip(terms, cycle(PALETTE)):
        points = [(row[clock], row["loss"][term]) for row in history if term in row["loss"]]
        ax.plot(*np.array(points, float).T, ".-", color=colour, linewidth=1, markersize=2, label=term)
    ax.set_yscale("symlog", linthresh=0.001)
    ax.yaxis.set_major_formatter("{x:g}")
    ax.set_ylabel("training loss")
    if terms:
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8, handlelength=1, labelspacing=0.2)


def utility_against_error(history: list[dict[str, Any]]) -> Figure | None:
    rows = [row for row in _validations(history) if row["fidelity"] and row["episodes"]]
    if not rows:
        return None
    horizon = min(_HEADLINE_HORIZON, *(row["fidelity"]["horizon"][-1] for row in rows))
    names = _rates(rows) or ["return"]
    figure, axes = panels(len(names))
    for ax, name in zip(axes, names, strict=True):
        measured, is_rate = [row for row in rows if row[name]], name != "return"
        errors = [row["fidelity"]["rmse"][horizon - 1] for row in measured]
        intervals, scale = [row[name] for row in measured], 100 if is_rate else 1
        with_bars(ax, errors, intervals, scale, color=RATE_COLOURS.get(name, BLUE), linestyle="")
        for i in {0, len(measured) - 1}:
            place = errors[i], scale * intervals[i]["mean"]
            ax.annotate(
                f"{measured[i]['env_steps']:,} steps", place, (4, 4), textcoords="offset points", fontsize=8
            )
        ax.set(xlabel=f"RMSE at horizon {horizon}", ylabel=name + " (%)" * is_rate)
        if min(errors) > 0:
            log_axis(ax, "x")
    return figure


def real_and_imagined(drawn: list[dict[str, Any]]) -> Figure | None:
    if not drawn:
        return None
    extent = np.ptp(np.concatenate([shape["points"] for shape in drawn[0]["shapes"]] or [[[0, 0]]]), axis=0)
    is_long = extent[0] > 4 * extent[1] and all(np.ptp(panel["real"], axis=0)[0] > 5 for panel in drawn)
    figure, axes = panels(len(drawn), *((2, 1.4) if is_long else (3, 3.0)))
    for ax, panel in zip(axes, drawn, strict=True):
        for shape in panel["shapes"]:
            _draw_shape(
                ax, np.array(shape["points"]), shape["radius"], _ROLE_COLOURS.get(shape["role"], GREEN)
            )
        ax.plot(*np.array(panel["real"]).T, color=BLUE, linewidth=2.5, label="real")
        for i, dream in enumerate(panel["imagined"]):
            label = None if i else "imagined, open loop from each dot"
            ax.plot(
                *np.array(dream).T,
                "--o",
                color=ORANGE,
                linewidth=1.4,
                markersize=4,
                markevery=[0],
                label=label,
            )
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
