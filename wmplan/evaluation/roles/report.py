"""The tables and the figure of the axis `roles`."""

from collections.abc import Callable, Iterable
from itertools import product
from typing import Literal

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from wmplan.evaluation.roles.results import (
    ActionPlanner,
    DataEngine,
    Headline,
    Interaction,
    PolicyEvaluator,
    PolicyFigures,
    RankedPolicies,
    RoleScores,
)
from wmplan.metrics.intervals import Interval
from wmplan.report.canvas import BLUE, GREY, PALETTE, bounds, panels, with_bars
from wmplan.report.cells import Table, cell, number, percent, points, two

_SOURCES: tuple[Literal["imagined", "real", "both"], ...] = ("imagined", "real", "both")
_SIDES: tuple[Literal["real", "imagined"], ...] = ("real", "imagined")
_RANKING_FIGURES: tuple[Literal["success", "collision", "return"], ...] = ("success", "collision", "return")


def tables(result: RoleScores | RankedPolicies) -> list[Table]:
    if "data_engine" not in result:
        return [_ranking(result)]
    return [
        _engine(result["data_engine"]),
        _evaluator(result["policy_evaluator"]),
        _planner(result["action_planner"]),
        _interaction(result["interaction"]),
    ]


def _formats(figure: Headline) -> tuple[Callable[[float], str], Callable[[float], str]]:
    """How to write the figure, and how to write a difference in it."""
    return (percent, points) if figure == "success" else (number, number)


def _engine(engine: DataEngine) -> Table:
    figure = engine["figure"]
    write, write_difference = _formats(figure)
    rows = [
        [
            str(point["trajectories"]),
            *(cell(point[source][figure], write) for source in _SOURCES),
            cell(point["imagined_less_real"], write_difference),
        ]
        for point in engine["points"]
    ]
    note = (
        f"Real {figure} of a policy cloned from the planner's trajectories. 'Both' has twice as many. "
        "Intervals cover the sampling of test episodes, and not that of the trajectories."
    )
    return Table("As a data engine", ["trajectories", *_SOURCES, "imagined less real"], rows, note)


def _evaluator(evaluator: PolicyEvaluator) -> Table:
    figure = evaluator["figure"]
    write, _ = _formats(figure)
    rows = [
        [policy["name"], cell(policy["real"][figure], write), cell(policy["imagined"][figure], write)]
        for policy in evaluator["policies"]
    ]
    note = _agreement(evaluator)
    if evaluator["in_the_middle"] is not None and evaluator["in_the_middle"] < 3:
        note += (
            "\nFewer than three policies have a real success of 20% to 80%, so the correlation says little."
        )
    header = ["policy cloned from", f"real {figure}", f"imagined {figure}"]
    return Table("As a policy evaluator", header, rows, note)


def _ranking(result: RankedPolicies) -> Table:
    evaluator = result["policy_evaluator"]
    figure = evaluator["figure"]
    policies = evaluator["policies"]
    columns = {"policy": [policy["name"] for policy in policies]}
    for side in _SIDES:
        means = bounds(_intervals((policy[side] for policy in policies), figure))[0]
        columns[f"{side} rank"] = [str(rank) for rank in stats.rankdata(-means, "min")]
    for name, side in product(_RANKING_FIGURES, _SIDES):
        if policies[0]["real"][name]:
            write = number if name == "return" else percent
            columns[f"{side} {name}"] = [cell(policy[side][name], write) for policy in policies]
    rows = sorted(map(list, zip(*columns.values(), strict=True)), key=lambda row: int(row[2]))
    note = "\n".join([f"Ranked by {figure}. {_agreement(evaluator)}", *result["warnings"]])
    return Table("Policies, ranked inside the model", list(columns), rows, note)


def _agreement(evaluator: PolicyEvaluator) -> str:
    intervals = evaluator["intervals"]
    _, write_difference = _formats(evaluator["figure"])
    note = (
        f"Pearson {cell(intervals['pearson'], two)}, Spearman {cell(intervals['spearman'], two)}, "
        f"optimism {cell(intervals['optimism'], write_difference)}."
    )
    if pairs := evaluator["pairs"]:
        note += f" Pairs that really differ: {pairs['established']}; rightly ordered: {pairs['agreed']}."
        note += "".join(f" It puts {worse} above {better}." for better, worse in pairs["reversed"][:3])
    if classifier := evaluator["judge"]:
        note += (
            f"\nImagined success is decided by {classifier['kind']}. Its accuracy on real episodes is "
            f"{cell(classifier['accuracy'], percent)}; on successes "
            f"{cell(classifier['on_successes'], percent)}, and on failures "
            f"{cell(classifier['on_failures'], percent)}."
        )
    return note


def _planner(planner: ActionPlanner) -> Table:
    def row(title: str, own: PolicyFigures) -> list[str]:
        rates = own["success"], own["collision"], own["safe_success"]
        return [title, *(cell(rate, percent) for rate in rates), cell(own["return"])]

    rows = [
        row("closed loop: a new plan at every step", planner["closed_loop"]),
        row("each plan played to its end", planner["whole_plans"]),
        row("open loop: a whole imagined episode", planner["open_loop"]),
    ]
    difference = cell(planner["open_less_closed"], _formats(planner["figure"])[1])
    note = f"Open less closed loop, in {planner['figure']}: {difference}."
    return Table("As an action planner", ["", "success", "collision", "safe success", "return"], rows, note)


def _interaction(result: Interaction) -> Table:
    consistency = result["action_consistency"]
    control = result["controllability"]
    rows = [
        [
            "action consistency",
            two(consistency["imagined"]),
            f"R² of an inverse model on imagined episodes; on real ones it is {two(consistency['real'])}",
        ],
        [
            "controllability",
            cell(control["share"], two),
            f"share of the variance after {control['horizon']} steps that actions explain; they move the "
            f"prediction by {two(control['reach']['mean'])} standard deviations",
        ],
        [
            "stability",
            cell(result["stability"]["stable"], percent),
            f"imagined rollouts of {result['stability']['horizon']} steps that stay in range",
        ],
    ]
    return Table("Interaction", ["", "", "which is"], rows)


def _intervals(policies: Iterable[PolicyFigures], figure: Headline) -> list[Interval]:
    """A figure that is not measured is drawn as no point."""
    return [own[figure] or {"mean": float("nan"), "low": None, "high": None} for own in policies]


def engine_and_evaluator(result: RoleScores | RankedPolicies) -> Figure:
    if "data_engine" not in result:
        figure, (ax,) = panels(1, height=3.6)
        _draw_evaluator(ax, result["policy_evaluator"])
        return figure
    figure, (left, right) = panels(2, height=3.6)
    engine = result["data_engine"]
    sizes = [point["trajectories"] for point in engine["points"]]
    for offset, source, colour in zip((-1, 0, 1), _SOURCES, PALETTE, strict=False):
        scores = _intervals((point[source] for point in engine["points"]), engine["figure"])
        with_bars(left, [size * 1.03**offset for size in sizes], scores, color=colour, label=source)
    left.set(title="data engine", xlabel="trajectories", ylabel=f"real {engine['figure']}", xscale="log")
    left.set_xticks(sizes, list(map(str, sizes)))
    left.minorticks_off()
    left.legend()
    _draw_evaluator(right, result["policy_evaluator"])
    return figure


def _draw_evaluator(ax: Axes, evaluator: PolicyEvaluator) -> None:
    name = evaluator["figure"]
    policies = evaluator["policies"]
    mean, low, high = bounds(_intervals((policy["real"] for policy in policies), name))
    imagined = _intervals((policy["imagined"] for policy in policies), name)
    with_bars(ax, mean, imagined, xerr=abs(mean - [low, high]), color=BLUE, linestyle="none")
    ax.axline((mean[0], mean[0]), slope=1, color=GREY, linestyle="--", linewidth=0.8)
    ax.set(title="policy evaluator", xlabel=f"real {name}", ylabel=f"imagined {name}")
