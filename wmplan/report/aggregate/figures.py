"""Figures over seeds and tasks. Each returns None when no run measured what it shows."""

import textwrap
from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from wmplan.report.aggregate import dmc
from wmplan.report.aggregate.curves import RATES, Clock, Group, band, line
from wmplan.report.aggregate.scores import Aggregate
from wmplan.report.canvas import GREY, PALETTE, bounds, panels

_OWN_COLOURS = [colour for colour in PALETTE if colour not in (GREY, "#000000")]
_MAX_MARKERS = 15  # a reference with more points than this in view is a plain line
_LEVEL_LABEL_COLUMNS = 5  # side by side, so that the labels of close levels do not overlap
_UNITS = {"env_steps": 1, "wall_seconds": 60, "return": 1, "cost": 1} | dict.fromkeys(RATES, 0.01)

Style = dict[str, Any]  # keyword arguments of a Matplotlib line
_HELD_OUT: Style = {"linewidth": 0.8, "alpha": 0.7}  # beside a curve of training episodes


def styles(groups: list[Group], references: list[Group]) -> dict[str, Style]:
    """One style for each agent, used in every panel. References are dashed and in neutral colours."""
    own = cycle({"color": c, "linestyle": dashes} for dashes, c in product(("-", "-."), _OWN_COLOURS))
    others = cycle(
        {"color": colour, "marker": marker, "markersize": 5, "linestyle": "--", "linewidth": 1.2}
        for marker, colour in zip("oDs^vP", cycle((GREY, "#000000", "#8b5e34")))
    )
    agents = dict(zip(sorted({group.agent for group in groups}), own, strict=False))
    return agents | dict(zip(dict.fromkeys(r.agent for r in references), others, strict=False))


def learning_curves(
    groups: list[Group], references: list[Group], clock: Clock, score: str, columns: int = 3
) -> Figure | None:
    """A panel for each task."""
    style = styles(groups, references)

    def has_points(group: Group) -> bool:
        return any(line(seed, clock, score).size for seed in group.seeds)

    groups = [group for group in groups if has_points(group)]
    tasks = sorted({group.task for group in groups})
    references = [other for other in references if other.task in tasks and has_points(other)]
    if not groups:
        return None
    trained = {g.agent for g in (*groups, *references) if has_points(g.in_training)}
    figure, axes = panels(len(tasks), columns, height=2.8)
    for ax, task in zip(axes, tasks, strict=True):
        own, others = ([group for group in kind if group.task == task] for kind in (groups, references))
        end = _last_x(own, others, clock, score)
        for group in (*others, *own):
            look = style[group.agent]
            if has_points(group.in_training):
                _draw_group(ax, group.in_training, clock, score, end, look)
                look = look | _HELD_OUT
            _draw_group(ax, group, clock, score, end, look)
        title = textwrap.fill(str(task), 44)
        if any(a.action_repeat != b.action_repeat for a, b in product(own, others)):
            title += "\nnot comparable: action repeats differ"
        ax.set(title=title, xlim=(0, 1.04 * end / _UNITS[clock] or None))
        ax.set_xlabel("env steps" if clock == "env_steps" else "wall clock (minutes)")
        ax.set_ylabel(score.replace("_", " ") + " (%)" * (score in RATES))
        ax.locator_params("x", nbins=5)
        if clock == "env_steps":
            ax.xaxis.set_major_formatter(EngFormatter(sep=""))
        if score in RATES:
            ax.set_ylim(-3, 103)
        elif score == "return" and dmc.is_standard(task.env):
            ax.set_ylim(0, 1.03 * dmc.MAX_RETURN)
    entries = {group.agent: style[group.agent] for group in (*groups, *references)}
    entries |= {f"{agent}, validation episodes": style[agent] | _HELD_OUT for agent in sorted(trained)}
    if any(not seed.finished for group in (*groups, *references) for seed in group.seeds):
        entries["unfinished seed, in no mean"] = {"color": GREY, "linestyle": ":"}
    kinds = [f"The thick line of {agent} is of its training episodes." for agent in sorted(trained)]
    sources = [f"{other.agent}: {other.source}." for other in references]
    _annotate(figure, entries, [_about_seeds(groups), *kinds, *sources])
    return figure


def _about_seeds(groups: list[Group]) -> str:
    counts = sorted({len(group.finished) for group in groups} - {0})
    if not counts or counts == [1]:
        return "Validation episodes of single seeds."
    seeds = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else counts[0]
    return f"Validation episodes: the mean of {seeds} seeds, in a band from the lowest seed to the highest."


def _last_x(own: list[Group], others: list[Group], clock: Clock, score: str) -> float:
    """As far as the runs go, or further if that is needed to show one point of each reference."""

    def xs(group: Group) -> np.ndarray:
        return np.concatenate([line(seed, clock, score)[0] for seed in group.seeds])

    return max(
        [xs(group).max() for group in own] + [xs(other).min() for other in others if not other.only_point]
    )


def _draw_group(ax: Axes, group: Group, clock: Clock, score: str, end: float, style: Style) -> None:
    mean, x_unit, y_unit = band(group.finished, clock, score), _UNITS[clock], _UNITS[score]
    if (point := group.only_point) and clock == "env_steps" and point.env_steps > end:
        level = point.scores[score] / y_unit
        ax.plot([0, end], [level, level], **style)
        column = len(ax.texts) % _LEVEL_LABEL_COLUMNS
        ax.annotate(
            f"at {EngFormatter(sep='')(point.env_steps)}",
            (end * column / _LEVEL_LABEL_COLUMNS, level),
            (6, 3),
            textcoords="offset points",
            fontsize=8,
        )
        return
    if mean:
        x, (y, low, high) = mean.x / x_unit, np.array(mean[1:]) / y_unit
        is_sparse = (mean.x <= end).sum() <= _MAX_MARKERS
        marker = style.get("marker", "o" if x.size == 1 else "") if is_sparse else ""
        look: Style = {"linewidth": 2} | style | {"marker": marker}
        ax.plot(x, y, **look)
        if len(group.finished) > 1:
            ax.fill_between(x, low, high, color=style["color"], alpha=0.18, linewidth=0)
    # What the mean leaves out is drawn seed by seed: unfinished seeds, and the ends that not all reach.
    for seed in group.seeds:
        x, y = line(seed, clock, score)
        parts = [(x, y)]
        if mean and seed.finished:
            tails = [*x[x < mean.x[0]], mean.x[0]], [mean.x[-1], *x[x > mean.x[-1]]]
            parts = [(np.array(tail), np.interp(tail, x, y)) for tail in tails if len(tail) > 1]
        for part_x, part_y in parts:
            ax.plot(
                part_x / x_unit,
                part_y / y_unit,
                ("-" if seed.finished else ":") + "." * (part_x.size == 1),
                color=style["color"],
                linewidth=0.6 if seed.finished else 1.2,
            )


def across_tasks(aggregate: Aggregate, style: dict[str, Style]) -> Figure:
    agents, thresholds = aggregate["agents"], aggregate["thresholds"]
    figure, (left, right) = panels(2, height=3)
    for row, (agent, figures) in enumerate(agents.items()):
        colour, profile = style[agent]["color"], figures["profile"]
        mean, low, high = bounds([figures["iqm"]])[:, 0]
        left.plot([low, high], [row, row], **style[agent], linewidth=2)
        left.plot(mean, row, "o", color=colour)
        left.annotate(f"{mean:.2f}", (mean, row), (0, 6), textcoords="offset points", ha="center", fontsize=9)
        right.step(thresholds, profile["mean"], where="post", **style[agent])
        if (lows := profile["low"]) and (highs := profile["high"]):
            right.fill_between(thresholds, lows, highs, step="post", color=colour, alpha=0.18, linewidth=0)
    left.set(xlabel=f"IQM of {aggregate['scale']}", xlim=(-0.02, 1.02), ylim=(len(agents) - 0.5, -0.7))
    left.set(title=aggregate["title"], yticks=[])
    left.spines["left"].set_visible(False)
    right.set(title="performance profile", xlabel=aggregate["scale"], ylabel="share of runs above")
    right.set_ylim(-0.03, 1.03)
    _annotate(figure, {agent: style[agent] for agent in agents}, [f"Tasks: {', '.join(aggregate['tasks'])}"])
    return figure


def _annotate(figure: Figure, entries: dict[str, Style], notes: list[str]) -> None:
    """Adds a legend above and notes below, since an exported figure is read without the page."""
    letters = int(12 * figure.get_figwidth())  # about as many as fit on a line of the legend
    labels = [textwrap.fill(label, letters - 8) for label in entries]
    columns = min(len(labels), max(1, letters // (max(map(len, labels)) + 4)))
    handles = [Line2D([], [], **style) for style in entries.values()]
    figure.legend(handles, labels, loc="outside upper center", ncols=columns)
    lines = [text for note in dict.fromkeys(notes) for text in textwrap.wrap(note, int(1.25 * letters))]
    if lines:
        figure.supxlabel("\n".join(lines), x=0.01, ha="left", fontsize=8, color=GREY)
    figure.set_figheight(figure.get_figheight() + 0.22 * -(-len(labels) // columns) + 0.15 * len(lines))
