"""Figures of `wmplan monitor`. Each returns None when there is nothing to show."""

from typing import Literal

import numpy as np
from matplotlib.figure import Figure

from wmplan.monitoring.results import ForecastErrors, MonitorScores, Trace
from wmplan.monitoring.tables import NAMES, detectors
from wmplan.report.canvas import BLUE, GREY, ORANGE, PALETTE, RED, panels

FalseAlarmMeasure = Literal["false_alarms_per_hour", "healthy_rows_in_alarm"]


def signals(trace: Trace) -> Figure:
    rows, count = trace["rows"], len(trace["signals"])
    figure = Figure(figsize=(10.5, 0.55 * count + 2.2), layout="constrained")
    axes = figure.subplots(count + 2, sharex=True, height_ratios=[1] * count + [1.3, 1.7])
    for ax, (name, ends) in zip(axes, trace["signals"].items(), strict=False):
        ax.plot(np.repeat(rows, 2), np.array(ends, float).T.ravel(), color=BLUE, linewidth=0.6)
        ax.set_ylabel(name[:24], rotation=0, ha="right", va="center", fontsize=8)
    for ax, name, values in (axes[-2], "surprise", trace["surprise"]), (axes[-1], "score", trace["score"]):
        ax.plot(rows, np.array(values, float), color="black", linewidth=0.7)
        ax.set_ylabel(name, rotation=0, ha="right", va="center", fontsize=8)
        ax.set_ylim(0, None)
    axes[-1].axhline(1, color=RED, linewidth=0.8)
    axes[-1].set_yscale("symlog", linthresh=1)
    axes[-1].yaxis.set_major_formatter("{x:g}")
    axes[-1].set(
        xlabel="rows, in order of time", xlim=(0, rows[-1]), ylim=(0, max(axes[-1].get_ylim()[1], 2))
    )
    for ax in axes:
        ax.axvspan(0, trace["train_rows"], color=GREY, alpha=0.12, linewidth=0)
        ax.tick_params(labelsize=7)
        flags, colour = (trace["alarm"], RED) if ax in axes[count:] else (trace["label"], ORANGE)
        if flags:
            height = np.array(flags, float) == 1
            style = {"color": colour, "alpha": 0.25, "linewidth": 0, "transform": ax.get_xaxis_transform()}
            ax.fill_between(rows, 0, height, step="post", **style)
    return figure


def lead_against_false_alarms(result: MonitorScores) -> Figure | None:
    if not (lead := result["lead_time"]) or not lead["faults"]:
        return None
    found = {name: f["lead_curve"] for name, f in detectors(result).items() if name != NAMES["always_alarm"]}
    figure, axes = panels(2)
    keys: list[FalseAlarmMeasure] = ["false_alarms_per_hour", "healthy_rows_in_alarm"]
    for ax, key in zip(axes, keys, strict=True):
        for (name, curve), colour in zip(found.items(), PALETTE, strict=False):
            points = np.array([[point[key], point["median_lead"]] for point in curve], float)
            ax.plot(*points.T, ".-", color=colour, label=name)
            ax.plot(*points[[point["threshold"] == 1 for point in curve]].T, "o", color=colour, markersize=9)
        ax.axhline(0, color=GREY, linewidth=0.8)
        ax.set(xlabel=key.replace("_", " "), ylabel=f"median lead ({lead['unit']})")
    axes[1].xaxis.set_major_formatter("{x:.0%}")
    axes[0].legend()
    return figure


def forecasts(curves: ForecastErrors | None) -> Figure | None:
    if not curves:
        return None
    figure, axes = panels(2)
    axes[0].plot(curves["horizon"], curves["persistence_mase"], "--", color=GREY, label="persistence")
    for ax, name, values in (axes[0], "MASE", curves["mase"]), (axes[1], "CRPS", curves["crps"]):
        ax.plot(curves["horizon"], values, ".-", color=BLUE, label="model")
        ax.set(xlabel="horizon (rows)", ylabel=name, ylim=(0, None))
        ax.locator_params("x", integer=True)
    axes[0].legend()
    return figure
