"""The table and the figure of scores under shift."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wmplan.evaluation.fidelity.report import headline_error
from wmplan.evaluation.shift.results import BriefKindScores, ByChange, Point, ShiftCurve
from wmplan.report.canvas import BLUE, GREY, PALETTE, RATE_COLOURS, log_axis, panels, with_bars
from wmplan.report.cells import Table, applicable, cell, not_applicable_note, percent, title, two
from wmplan.report.run_figures import HEADLINE_HORIZON

_Figure = Literal["collision", "safe_success", "return"]
_RATES: tuple[_Figure, ...] = "collision", "safe_success"
_X_LABELS = {"noise": "sensor noise (standard deviations)"}


def _common_horizon(changes: Iterable[ShiftCurve]) -> int:
    """The longest horizon, up to the headline one, that the episodes of every point reach."""
    curves = [point["fidelity"] for change in changes for point in change["points"]]
    return min([HEADLINE_HORIZON, *(each["horizon"][-1] for each in curves if each)])


def tables(result: ByChange) -> list[Table]:
    changes: dict[str, ShiftCurve] = applicable(result)
    points = [(name, point) for name, change in changes.items() for point in change["points"]]
    kinds = list(dict.fromkeys(kind for _, point in points for kind in _scored_kinds(point)))
    horizon = _common_horizon(changes.values())

    def aurocs(point: Point) -> list[float | None]:
        scored = _scored_kinds(point)
        return [scored[kind]["abs_auroc"] if kind in scored else None for kind in kinds]

    rows = [
        [
            f"{name} {point['size']:g}",
            cell(headline_error(point["fidelity"], horizon)[1] if point["fidelity"] else None),
            *(cell(auroc, two) for auroc in aurocs(point)),
            cell(figures["safe_success"], percent),
            cell(figures["collision"], percent),
            cell(figures["return"]),
        ]
        for name, point in points
        for figures in point["utility"].values()
    ]
    by_kind = [f"{title(kind)} AUROC" for kind in kinds]
    header = ["", f"RMSE at {horizon}", *by_kind, "safe success", "collision", "return"]
    note = "Mass, friction and layout are factors. Noise is in training standard deviations."
    return [Table("Shift", header, rows, note + not_applicable_note(result))]


def against_shift(result: ByChange | None) -> Figure | None:
    """A row each for fidelity, plausibility and utility, and a column for each kind of change."""
    changes: dict[str, ShiftCurve] = applicable(result)
    if not changes:
        return None
    figure, flat = panels(3 * len(changes), len(changes), 2.5)
    grid, horizon = np.array(flat, object).reshape(3, -1), _common_horizon(changes.values())
    for column, (name, change) in zip(grid.T, changes.items(), strict=True):
        points = change["points"]
        _plot_fidelity(column[0], points, horizon)
        _plot_plausibility(column[1], points)
        utility_label = _plot_utility(column[2], points)
        column[2].set_xlabel(_X_LABELS.get(name, f"{name} (factor)"))
        for ax, first in zip(column, grid[:, 0], strict=True):
            ax.axvline(change["unchanged"], color=GREY, linewidth=0.8)
            if ax is not first:
                ax.sharey(first)
            if name in ("mass", "friction") and points[0]["size"] > 0:
                log_axis(ax, "x")
    grid[0, 0].autoscale(axis="y")
    grid[2, 0].autoscale(axis="y")
    labels = f"RMSE at horizon {horizon}", "plausibility AUROC", utility_label
    for ax, label in zip(grid[:, 0], labels, strict=True):
        ax.set_ylabel(label)
        if ax.get_legend_handles_labels()[0]:
            ax.legend(fontsize=8)
    return figure


def _scored_kinds(point: Point) -> dict[str, BriefKindScores]:
    return applicable(point["plausibility"])


def _plot_fidelity(ax: Axes, points: list[Point], horizon: int) -> None:
    errors = {p["size"]: headline_error(p["fidelity"], horizon)[1] for p in points if p["fidelity"]}
    ax.plot(list(errors), list(errors.values()), "o-", color=BLUE, markersize=4)


def _plot_plausibility(ax: Axes, points: list[Point]) -> None:
    by_size = {point["size"]: _scored_kinds(point) for point in points}
    kinds = [kind for kind in points[0]["plausibility"] if any(kind in each for each in by_size.values())]
    for kind, colour in zip(kinds, PALETTE, strict=False):
        sizes = [size for size, scored in by_size.items() if kind in scored]
        aurocs = [by_size[size][kind]["intervals"]["abs_auroc"] for size in sizes]
        with_bars(ax, sizes, aurocs, color=colour, label=title(kind))
    ax.axhline(0.5, color=GREY, linewidth=0.8, linestyle=":")
    ax.set_ylim(-0.03, 1.03)


def _plot_utility(ax: Axes, points: list[Point]) -> str:
    """Plots the rates that every point measured, or else the return. Returns the label of the y axis."""
    utility = {point["size"]: next(iter(point["utility"].values())) for point in points}
    rates = [rate for rate in _RATES if all(figures[rate] for figures in utility.values())]
    names: list[_Figure] = rates or ["return"]
    for name in names:
        measured = {size: interval for size, figures in utility.items() if (interval := figures[name])}
        style = {"color": RATE_COLOURS.get(name, BLUE), "label": title(name)}
        with_bars(ax, list(measured), list(measured.values()), 100 if rates else 1, **style)
    return "% of episodes" if rates else "return"
