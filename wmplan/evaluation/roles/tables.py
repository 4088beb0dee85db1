"""Tables of the axis `roles`."""

from collections.abc import Callable
from typing import Any

from wmplan.report.cells import Table, cell, number, percent, points, two

_PLANNING = {
    "closed_loop": "closed loop: a new plan at every step",
    "whole_plans": "each plan played to its end",
    "open_loop": "open loop: the dream's whole episode",
}


def _writers(figure: str) -> tuple[Callable[[float], str], Callable[[float], str]]:
    """Of the figure, and of a difference in it."""
    return (percent, points) if figure == "success" else (number, number)


def roles(result: dict[str, Any]) -> list[Table]:
    if "not_applicable" in result:
        return [Table("Roles", [], [], f"Not applicable, since {result['not_applicable']}.")]
    return [
        _engine(result["data_engine"]),
        _evaluator(result["policy_evaluator"]),
        _planner(result["action_planner"]),
        _interaction(result["interaction"]),
    ]


def _engine(engine: dict[str, Any]) -> Table:
    figure, sources = engine["figure"], ("imagined", "real", "both")
    write, change = _writers(figure)
    rows = [
        [
            str(p["trajectories"]),
            *(cell(p[s][figure], write) for s in sources),
            cell(p["imagined_less_real"], change),
        ]
        for p in engine["points"]
    ]
    note = (
        f"Real {figure} of a policy cloned from the planner's trajectories. 'Both' has twice as many. "
        "Intervals cover the luck of test episodes, and not that of the trajectories."
    )
    return Table("As a data engine", ["trajectories", *sources, "imagined less real"], rows, note)


def _evaluator(evaluator: dict[str, Any]) -> Table:
    figure, intervals = evaluator["figure"], evaluator["intervals"]
    write, change = _writers(figure)
    rows = [
        [p["name"], *(cell(p[w][figure], write) for w in ("real", "imagined"))] for p in evaluator["policies"]
    ]
    note = (
        f"Pearson {cell(intervals['pearson'], two)}, Spearman {cell(intervals['spearman'], two)}, "
        f"optimism {cell(intervals['optimism'], change)}."
    )
    if judge := evaluator["judge"]:
        note += (
            f"\nSuccess in the dream is judged by {judge['kind']}. On real episodes it is right in "
            f"{cell(judge['accuracy'], percent)}; on successes {cell(judge['on_successes'], percent)}, and "
            f"on failures {cell(judge['on_failures'], percent)}."
        )
    if figure == "success" and evaluator["in_the_middle"] < 3:
        note += (
            "\nFewer than three policies have a real success of 20% to 80%, so the correlation says little."
        )
    return Table(
        "As a policy evaluator", ["policy cloned from", f"real {figure}", f"imagined {figure}"], rows, note
    )


def _planner(planner: dict[str, Any]) -> Table:
    rates = "success", "collision", "safe_success"
    rows = [
        [title, *(cell(planner[name][rate], percent) for rate in rates), cell(planner[name]["return"])]
        for name, title in _PLANNING.items()
    ]
    change = cell(planner["open_less_closed"], _writers(planner["figure"])[1])
    header = ["", "success", "collision", "safe success", "return"]
    return Table(
        "As an action planner", header, rows, f"Open less closed loop, in {planner['figure']}: {change}."
    )


def _interaction(figures: dict[str, Any]) -> Table:
    recovered, control, stability = (
        figures[k] for k in ("action_consistency", "controllability", "stability")
    )
    rows = [
        [
            "action consistency",
            two(recovered["imagined"]),
            f"R² of an inverse model on dreams; on real episodes it is {two(recovered['real'])}",
        ],
        [
            "controllability",
            cell(control["share"], two),
            f"share of the variance after {control['horizon']} steps that actions explain; they move the "
            f"dream by {two(control['reach']['mean'])} standard deviations",
        ],
        [
            "stability",
            cell(stability["stable"], percent),
            f"dreams of {stability['horizon']} steps that stay in range",
        ],
    ]
    return Table("Interaction", ["", "", "which is"], rows)
