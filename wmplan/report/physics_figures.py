"""Figures of plausibility and shift. Each returns None when there is nothing to show."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from wmplan.report.canvas import BLUE, GREY, PALETTE, RATE_COLOURS, RED, log_axis, panels, with_bars
from wmplan.report.physics_tables import applicable, common_horizon, headline_error

_SIZES = {"noise": "sensor noise (standard deviations)"}


def surprise_over_time(kinds: dict[str, Any] | None) -> Figure | None:
    if not (scored := applicable(kinds)):
        return None
    figure, axes = panels(len(scored), 4 if len(scored) == 4 else 3, 2.6)
    for ax, (kind, figures) in zip(axes, scored.items(), strict=True):
        curves = figures["over_time"]
        ax.axvline(-0.5, color=GREY, linewidth=0.8)
        for name, colour, line in ("possible", BLUE, "-"), ("impossible", RED, "--"):
            low, median, high = curves[name]
            ax.plot(curves["step"], median, line, color=colour, label=name)
            ax.fill_between(curves["step"], low, high, color=colour, alpha=0.15, linewidth=0)
        ax.set(title=kind.replace("_", " "), xlabel="agent steps from the event", ylim=(0, None))
        ax.locator_params("x", integer=True)
    axes[0].set_ylabel("surprise")
    axes[0].legend()
    return figure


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
