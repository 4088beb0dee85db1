"""Tables and figures of rollout error."""

from typing import Literal

import numpy as np
from matplotlib.figure import Figure

from wmplan.evaluation.fidelity.curves import ErrorCurves, FidelityScores
from wmplan.report.canvas import BLUE, GREY, ORANGE, PALETTE, RED, log_axis, panels
from wmplan.report.cells import Table, number
from wmplan.report.run_figures import HEADLINE_HORIZON

_HORIZONS = (1, 5, 10, 20)
_Column = Literal[
    "rmse",
    "linear_rmse",
    "persistence_rmse",
    "mase",
    "crps",
    "psnr",
    "persistence_psnr",
    "ssim",
    "persistence_ssim",
]
_OTHER_ERRORS: tuple[Literal["mase", "crps"], ...] = ("mase", "crps")
_COLUMNS: dict[_Column, str] = {
    "rmse": "RMSE",
    "linear_rmse": "linear RMSE",
    "persistence_rmse": "persistence RMSE",
    "mase": "MASE",
    "crps": "CRPS",
    "psnr": "PSNR (dB)",
    "persistence_psnr": "persistence PSNR",
    "ssim": "SSIM",
    "persistence_ssim": "persistence SSIM",
}


def headline_error(fidelity: ErrorCurves, horizon: int = HEADLINE_HORIZON) -> tuple[int, float]:
    horizon = min(horizon, fidelity["horizon"][-1])
    return horizon, fidelity["rmse"][horizon - 1]


def fidelity_sets(fidelity: FidelityScores) -> dict[str, ErrorCurves]:
    """The curves of each set of starts that was scored, by its title."""
    others = {"random actions": fidelity.get("random"), "around contacts": fidelity.get("contacts")}
    return {"held-out episodes": fidelity, **{name: curves for name, curves in others.items() if curves}}


def table(curves: FidelityScores | None) -> Table:
    if curves is None:
        causes = "no episode was usable, no channel varies, or the model has no latents that follow the env"
        return Table("Fidelity", [], [], f"Not measured: {causes}.")
    sets = fidelity_sets(curves)
    columns = {key: title for key, title in _COLUMNS.items() if curves.get(key)}

    def value(own: ErrorCurves, column: _Column, i: int) -> str:
        found = values[i] if (values := own.get(column)) else None
        return "undefined" if found is None else number(found)

    rows = [
        [name, str(horizon), str(own["forecasts"][i]), *(value(own, column, i) for column in columns)]
        for name, own in sets.items()
        for i, horizon in enumerate(own["horizon"])
        if horizon in (*_HORIZONS, own["horizon"][-1])
    ]
    within = ", ".join(
        f"{'at least ' * c['censored']}{c['tolerance_horizon']} ({n})" for n, c in sets.items()
    )
    unit = (
        "standard deviations of the model's own latents"
        if "latent" in curves
        else "training standard deviations"
    )
    note = (
        f"Open loop; RMSE and CRPS are in {unit}. Steps for which RMSE stays within the tolerance of "
        f"{curves['tolerance']}: {within}."
    )
    if space := curves.get("latent"):
        note += (
            f" The latents have not collapsed: their {space['size']} numbers have an effective rank of "
            f"{space['effective_rank']:.1f}. This error does not compare with another model's."
        )
    if "linear_rmse" in columns:
        note += " The linear model is a least-squares fit to other episodes of the same kind."
    if "contacts" in curves and not curves["contacts"]:
        note += " Around contacts: not measured, since no episode had one."
    if undefined := curves["mase_by_channel"] and curves["mase_by_channel"][0].count(None):
        note += f" MASE is undefined for {undefined} channel(s) that never change, and leaves them out."
    return Table("Fidelity", ["", "horizon", "starts", *columns.values()], rows, note)


def image_quality_against_horizon(curves: FidelityScores) -> Figure | None:
    if not curves.get("psnr"):
        return None
    figure, axes = panels(2)
    shown = [
        ("PSNR (dB)", curves["psnr"], curves["persistence_psnr"]),
        ("SSIM", curves["ssim"], curves["persistence_ssim"]),
    ]
    for ax, (label, model, persistence) in zip(axes, shown, strict=True):
        ax.plot(curves["horizon"], persistence, "--", color=GREY, label="persistence")
        ax.plot(curves["horizon"], model, ".-", color=BLUE, label="model")
        ax.set(xlabel="horizon (agent steps)", ylabel=label)
        ax.locator_params("x", integer=True)
    axes[0].legend()
    return figure


def error_against_horizon(fidelity: FidelityScores) -> Figure:
    """RMSE, with a panel for each set of starts."""
    sets = fidelity_sets(fidelity)
    figure, axes = panels(len(sets))
    for ax, (title, curves) in zip(axes, sets.items(), strict=True):
        horizon = curves["horizon"]
        ax.plot(horizon, curves["rmse"], ".-", color=BLUE, label="model", zorder=3)
        ax.plot(horizon, curves["persistence_rmse"], "--", color=GREY, label="persistence")
        if linear := curves["linear_rmse"]:
            ax.plot(horizon, linear, "--", color=ORANGE, label="linear model")
        ax.axhline(curves["tolerance"], color=RED, linewidth=0.8, label="tolerance")
        ax.set(xlabel="horizon (agent steps)", ylabel="RMSE")
        ax.set_title(title + (f": {curves['starts']:,} starts" if curves["starts"] else ""), loc="left")
        ax.locator_params("x", integer=True)
        log_axis(ax, "y")  # persistence can be fifty times worse than the models
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def other_errors_against_horizon(fidelity: FidelityScores) -> Figure | None:
    """A panel for each metric, and a line for each set of starts."""
    names = [name for name in _OTHER_ERRORS if any(value is not None for value in fidelity[name] or ())]
    if not names:
        return None
    figure, axes = panels(len(names))
    for ax, name in zip(axes, names, strict=True):
        for (title, curves), colour in zip(fidelity_sets(fidelity).items(), PALETTE, strict=False):
            ax.plot(curves["horizon"], np.array(curves[name], float), ".-", color=colour, label=title)
        ax.set(xlabel="horizon (agent steps)", ylabel=name.upper(), ylim=(0, None))
        ax.locator_params("x", integer=True)
    axes[0].legend()
    return figure
