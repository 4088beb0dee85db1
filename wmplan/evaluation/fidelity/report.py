"""Tables and figures of rollout error."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from wmplan.report.canvas import BLUE, GREY, ORANGE, RED, log_axis, panels
from wmplan.report.cells import (
    Table,
    number,
)

HEADLINE_HORIZON = 10
_HORIZONS = (1, 5, 10, 20)
_ERRORS = {
    "rmse": "RMSE",
    "linear_rmse": "linear RMSE",
    "persistence_rmse": "persistence RMSE",
    "mase": "MASE",
    "crps": "CRPS",
}
_LIKENESS = {
    "psnr": "PSNR (dB)",
    "persistence_psnr": "persistence PSNR",
    "ssim": "SSIM",
    "persistence_ssim": "persistence SSIM",
}


def headline_error(fidelity: dict[str, Any], horizon: int = HEADLINE_HORIZON) -> tuple[int, float]:
    horizon = min(horizon, fidelity["horizon"][-1])
    return horizon, fidelity["rmse"][horizon - 1]


def fidelity_sets(fidelity: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The curves of each set of starts that was scored, by its title."""
    others = {"random actions": fidelity.get("random"), "around contacts": fidelity.get("contacts")}
    return {"held-out episodes": fidelity} | {name: curves for name, curves in others.items() if curves}


def table(curves: dict[str, Any] | None) -> Table:
    if curves is None:
        return Table(
            "Fidelity", [], [], "Not measured: no episode was usable, or no observation channel varies."
        )
    sets = fidelity_sets(curves)
    columns = {key: title for key, title in (_ERRORS | _LIKENESS).items() if curves.get(key)}
    rows = [
        [
            name,
            str(horizon),
            str(own["forecasts"][i]),
            *(number(own[c][i]) if own.get(c) and own[c][i] is not None else "undefined" for c in columns),
        ]
        for name, own in sets.items()
        for i, horizon in enumerate(own["horizon"])
        if horizon in (*_HORIZONS, own["horizon"][-1])
    ]
    within = ", ".join(
        f"{'at least ' * c['censored']}{c['tolerance_horizon']} ({n})" for n, c in sets.items()
    )
    note = (
        "Open loop; RMSE and CRPS are in training standard deviations. Steps for which RMSE stays within the "
        f"tolerance of {curves['tolerance']}: {within}."
    )
    if "linear_rmse" in columns:
        note += " The linear model is a least-squares fit to other episodes of the same kind."
    if "contacts" in curves and not curves["contacts"]:
        note += " Around contacts: not measured, since no episode had one."
    if undefined := curves["mase_by_channel"] and curves["mase_by_channel"][0].count(None):
        note += f" MASE is undefined for {undefined} channel(s) that never change, and leaves them out."
    return Table("Fidelity", ["", "horizon", "starts", *columns.values()], rows, note)


def likeness_against_horizon(curves: dict[str, Any] | None) -> Figure | None:
    if not curves or not curves.get("psnr"):
        return None
    figure, axes = panels(2)
    for ax, name, label in zip(axes, ("psnr", "ssim"), ("PSNR (dB)", "SSIM"), strict=True):
        ax.plot(curves["horizon"], curves[f"persistence_{name}"], "--", color=GREY, label="persistence")
        ax.plot(curves["horizon"], curves[name], ".-", color=BLUE, label="model")
        ax.set(xlabel="horizon (agent steps)", ylabel=label)
        ax.locator_params("x", integer=True)
    axes[0].legend()
    return figure


def error_against_horizon(fidelity: dict[str, Any] | None) -> Figure | None:
    """A row for each set of starts, and a column for each metric."""
    if fidelity is None:
        return None
    sets = fidelity_sets(fidelity)
    names = [name for name in ("rmse", "mase", "crps") if any(v is not None for v in fidelity[name] or ())]
    figure, flat = panels(len(sets) * len(names), len(names), 2.8)
    for axes, (title, curves) in zip(
        np.array(flat, object).reshape(len(sets), -1), sets.items(), strict=True
    ):
        horizon = curves["horizon"]
        axes[0].plot(horizon, curves["persistence_rmse"], "--", color=GREY, label="persistence")
        if curves.get("linear_rmse"):
            axes[0].plot(horizon, curves["linear_rmse"], "--", color=ORANGE, label="linear model")
        axes[0].axhline(curves["tolerance"], color=RED, linewidth=0.8, label="tolerance")
        for ax, name in zip(axes, names, strict=True):
            ax.plot(horizon, np.array(curves[name], float), ".-", color=BLUE, label="model")
            ax.set(xlabel="horizon (agent steps)", ylabel=name.upper())
            ax.locator_params("x", integer=True)
        for ax in axes[1:]:
            ax.set_ylim(0, None)
        log_axis(axes[0], "y")  # persistence may be fifty times the others
        axes[0].set_title(
            title + (f": {curves['starts']:,} starts" if "starts" in curves else ""), loc="left"
        )
    flat[0].legend()
    return figure
