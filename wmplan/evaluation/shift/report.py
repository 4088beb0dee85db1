"""The table and the figure of scores under shift."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from wmplan.evaluation.fidelity.report import HEADLINE_HORIZON, headline_error
from wmplan.report.canvas import BLUE, GREY, PALETTE, RATE_COLOURS, log_axis, panels, with_bars
from wmplan.report.cells import (
    Table,
    applicable,
    cell,
    not_applicable_note,
    percent,
    title,
    two,
)

_SIZES = {"noise": "sensor noise (standard deviations)"}


def common_horizon(result: dict[str, Any]) -> int:
    """One that the episodes of every point of a shift reach."""
    points = [point for v in applicable(result).values() for point in v["points"] if point["fidelity"]]
    return min([HEADLINE_HORIZON, *(point["fidelity"]["horizon"][-1] for point in points)])


def tables(result: dict[str, Any]) -> list[Table]:
    points = [(name, point) for name, v in applicable(result).items() for point in v["points"]]
    kinds = list(dict.fromkeys(kind for _, point in points for kind in applicable(point["plausibility"])))
    horizon = common_horizon(result)
    rows = [
        [
            f"{name} {point['size']:g}",
            cell(point["fidelity"] and headline_error(point["fidelity"], horizon)[1]),
            *(cell(point["plausibility"][kind].get("abs_auroc"), two) for kind in kinds),
            *(cell(figures[rate], percent) for rate in ("safe_success", "collision")),
            cell(figures["return"]),
        ]
        for name, point in points
        for figures in point["utility"].values()
    ]
    header = [
        "",
        f"RMSE at {horizon}",
        *(f"{title(kind)} AUROC" for kind in kinds),
        "safe success",
        "collision",
        "return",
    ]
    note = "Mass, friction and layout are factors. Noise is in training standard deviations."
    return [Table("Shift", header, rows, note + not_applicable_note(result))]


def against_shift(result: dict[str, Any] | None) -> Figure | None:
    """A row for each axis, and a column for each kind of change."""
    if not result or not (changes := applicable(result)):
        return None
    figure, flat = panels(3 * len(changes), len(changes), 2.5)
    grid, horizon = np.array(flat, object).reshape(3, -1), common_horizon(result)
    for column, (name, change) in zip(grid.T, changes.items(), strict=True):
        points, (error, physics, real) = change["points"], column
        measured = [p for p in points if p["fidelity"]]
        errors = [headline_error(p["fidelity"], horizon)[1] for p in measured]
        error.plot([p["size"] for p in measured], errors, "o-", color=BLUE, markersize=4)
        kinds = [
            kind
            for kind in points[0]["plausibility"]
            if any(p["plausibility"][kind]["pairs"] for p in points)
        ]
        for kind, colour in zip(kinds, PALETTE, strict=False):
            scored = [p for p in points if p["plausibility"][kind]["pairs"]]
            aurocs = [p["plausibility"][kind]["intervals"]["abs_auroc"] for p in scored]
            with_bars(
                physics, [p["size"] for p in scored], aurocs, color=colour, label=kind.replace("_", " ")
            )
        physics.axhline(0.5, color=GREY, linewidth=0.8, linestyle=":")
        physics.set_ylim(-0.03, 1.03)
        figures = [next(iter(p["utility"].values())) for p in points]
        rates = [rate for rate in RATE_COLOURS if rate != "success" and all(f[rate] for f in figures)]
        for rate in rates or ["return"]:
            style = {"color": RATE_COLOURS.get(rate, BLUE), "label": rate.replace("_", " ")}
            with_bars(
                real, [p["size"] for p in points], [f[rate] for f in figures], 100 if rates else 1, **style
            )
        real.set_xlabel(_SIZES.get(name, f"{name} (factor)"))
        for ax, first in zip(column, grid[:, 0], strict=True):
            ax.axvline(change["unchanged"], color=GREY, linewidth=0.8)
            if ax is not first:
                ax.sharey(first)
            if name in ("mass", "friction") and points[0]["size"] > 0:
                log_axis(ax, "x")
    grid[0, 0].autoscale(axis="y")
    grid[2, 0].autoscale(axis="y")
    labels = f"RMSE at horizon {horizon}", "plausibility AUROC", "% of episodes" if rates else "return"
    for ax, label in zip(grid[:, 0], labels, strict=True):
        ax.set_ylabel(label)
        if ax.get_legend_handles_labels()[0]:
            ax.legend(fontsize=8)
    return figure
