"""Figures of a comparison. Each returns None when the comparison did not measure what it shows."""

from collections.abc import Iterable
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure

from wmplan.evaluation.comparison.model_figures import plot_utility, sweep_headline
from wmplan.evaluation.comparison.results import Comparison, SettingFigures
from wmplan.evaluation.utility.scores import FIGURES, FigureName, UtilityFigures
from wmplan.metrics.intervals import Interval
from wmplan.report.canvas import BLUE, GREY, PALETTE, RATE_COLOURS, bounds, log_axis, panels, with_bars
from wmplan.report.cells import title

_TRADE_OFF: tuple[FigureName, ...] = ("collision", "success")


def _colours(result: Comparison) -> dict[str, str]:
    return dict(zip(result["utility"], cycle(PALETTE)))


def _intervals(rows: Iterable[UtilityFigures], name: FigureName) -> list[Interval]:
    return [interval for row in rows if (interval := row[name])]


def by_planner(result: Comparison) -> Figure:
    agents = result["utility"]
    names = [name for name in FIGURES if all(figures[name] for figures in agents.values())][:3]
    figure, axes = panels(len(names))
    for ax, name in zip(axes, names, strict=True):
        colour = RATE_COLOURS.get(name, BLUE)
        plot_utility(ax, range(len(agents)), agents.values(), name, color=colour, linestyle="")
        ax.set_xticks(range(len(agents)), list(agents), rotation=40, ha="right")
    return figure


def _own_points(result: Comparison, swept: list[SettingFigures]) -> list[SettingFigures]:
    """The swept planners at the run's own horizon and budget, where the sweep lacks that point."""
    horizon, budget = result["horizon"], result["budget"]
    if any(point["horizon"] == horizon and point["budget"] == budget for point in swept):
        return []
    return [
        {"planner": planner, "horizon": horizon, "budget": budget, **result["utility"][planner]}
        for planner in dict.fromkeys(point["planner"] for point in swept)
    ]


def sweep(result: Comparison) -> Figure | None:
    # A log axis has no 0.
    swept: list[SettingFigures] = [point for point in result["sweep"] if point["model_steps"]]
    if not swept:
        return None
    unswept = _own_points(result, swept)
    points = swept + unswept
    largest = max(point["budget"] for point in swept)
    safe = all(point["safe_success"] for point in points)
    name = sweep_headline(result)
    scale, label = (1, "return") if name == "return" else (100, f"{title(name)} (%)")
    horizons = sorted({point["horizon"] for point in points})
    varied = ["model_steps"] + ["horizon"] * (len(horizons) > 1)
    figure, axes = panels(len(varied) + safe, height=3.8)
    for planner, colour in _colours(result).items():
        own = sorted(
            (p for p in points if p["planner"] == planner), key=lambda p: (p["horizon"], p["budget"])
        )
        for horizon, marker in zip(horizons, cycle("os^Dv")):
            if line := [point for point in own if point["horizon"] == horizon]:
                text = planner + f", horizon {horizon}" * (len(horizons) > 1)
                steps = [point["model_steps"] for point in line]
                with_bars(
                    axes[0], steps, _intervals(line, name), scale, color=colour, marker=marker, label=text
                )
                if safe:
                    x, y = (bounds(_intervals(line, rate), 100)[0] for rate in _TRADE_OFF)
                    axes[-1].plot(x, y, color=colour, marker=marker, markersize=4, linewidth=0.8)
        if own and "horizon" in varied:
            line = [point for point in own if point["budget"] == largest]
            with_bars(axes[1], [p["horizon"] for p in line], _intervals(line, name), scale, color=colour)
            xlabel = f"horizon, at a budget of {largest:,}"
            if apart := [point for point in own if point in unswept and point not in line]:
                scores = _intervals(apart, name)
                with_bars(axes[1], [result["horizon"]], scores, scale, color=colour, markerfacecolor="white")
                xlabel += f" (hollow: {result['budget']:,})"
            axes[1].set(xlabel=xlabel, ylabel=label, xticks=horizons)
    if (policy := result["utility"].get("policy")) and (baseline := policy[name]):
        level = scale * baseline["mean"]
        colour = _colours(result)["policy"]
        axes[0].axhline(level, color=colour, linestyle="--", linewidth=1, label="policy, no planning")
    axes[0].set(xlabel="model steps for a decision", ylabel=label)
    log_axis(axes[0], "x")
    if safe:
        axes[-1].set(xlabel="collision (%)", ylabel="success (%)")
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=6 if len(horizons) == 1 else 4
    )
    return figure


def return_against_cost(result: Comparison) -> Figure | None:
    points = list(result.get("cost_sweep", []))
    if not points:
        return None
    own_budget = result["objective"].get("cost_budget")
    if own_budget is not None and all(point["cost_budget"] != own_budget for point in points):
        points += [
            {"row": row, "planner": row, "cost_budget": own_budget, "calibrations": [], **figures}
            for row, figures in result["utility"].items()
            if any(point["row"] == row for point in points)
        ]
    points.sort(key=lambda point: point["cost_budget"])
    figure, (ax,) = panels(1, height=3.8)
    for planner, colour in _colours(result).items():
        line: list[UtilityFigures] = [point for point in points if point["row"] == planner]
        line = line or [result["utility"][planner]]  # a row that does not plan is one point
        if costs := [cost for point in line if (cost := point["cost"])]:
            x, low, high = bounds(costs)
            errors = np.abs([x - low, high - x])
            with_bars(ax, x, _intervals(line, "return"), xerr=errors, color=colour, label=planner)
    shown = ax.get_xlim()  # a budget far above any cost must not squeeze the points together
    for budget in {point["cost_budget"] for point in points}:
        ax.axvline(budget, color=GREY, linewidth=0.8, linestyle=":")
    ax.set(xlabel="cost of an episode", ylabel="return", xlim=shown)
    ax.legend(*ax.get_legend_handles_labels())
    return figure


def exploitation(result: Comparison) -> Figure | None:
    audits = result["exploitation"]
    colours = _colours(result)
    if not audits:
        return None
    has_collisions = all(audit["reliability"] for audit in audits.values())
    figure, axes = panels(1 + has_collisions, height=4)
    for name, audit in audits.items():
        points = np.array(audit["points"])
        axes[0].plot(*points.T, ".", color=colours[name], markersize=4, alpha=0.6, label=name)
        if has_collisions and (bins := audit["reliability"]):
            predicted, observed = [b["predicted"] for b in bins], [b["observed"] for b in bins]
            with_bars(axes[1], predicted, observed, color=colours[name], alpha=0.8)
            axes[1].set(
                xlabel="predicted chance of a collision", ylabel="share that collided", xlim=(-0.03, 1.03)
            )
    axes[0].set(xlabel="imagined return of the plan", ylabel="realised return")
    axes[0].legend(markerscale=2)
    for ax, anchor in zip(axes, (points[0, 0], 0), strict=False):
        ax.axline((anchor, anchor), slope=1, color=GREY, linewidth=0.8, linestyle="--")
    return figure
