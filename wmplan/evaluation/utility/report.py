"""The table of utility."""

from collections.abc import Mapping

from wmplan.evaluation.utility.scores import RATES, UtilityFigures
from wmplan.report.cells import Table, cell, percent, title


def goal_cells(figures: UtilityFigures) -> dict[str, str]:
    return {f"{kind} goals": cell(rate, percent) for kind, rate in figures.get("success_by_goal", {}).items()}


def table(
    agents: Mapping[str, UtilityFigures],
    over: str = "episodes",
    extra: Mapping[str, dict[str, str]] | None = None,
) -> Table:
    """`over` names the unit of the intervals, and `extra` holds further cells for each agent."""
    first = next(iter(agents.values()))
    if not first["episodes"]:
        note = (
            "Not measured: the run has no env, or its model has no reward. --set env.id=... names an env, "
            "and --set objective.reward=module:function a reward."
        )
        return Table("Utility", [], [], note)
    kinds = list(first["collision_by_kind"]) if len(first["collision_by_kind"]) > 1 else []
    has_cost = any(figures["cost"] for figures in agents.values())
    ends_early = any((rate := figures["ended_early"]) and rate["mean"] for figures in agents.values())
    any_and_last_differ = any(own["success_any"] != own["success_last"] for own in agents.values())

    def cells(agent: str) -> dict[str, str]:
        figures = agents[agent]
        row = {title(name): cell(figures[name], percent) for name in RATES}
        row |= goal_cells(figures)
        if any_and_last_differ:
            row["success at any step"] = cell(figures["success_any"], percent)
            row["success at the last step"] = cell(figures["success_last"], percent)
        row |= {"return": cell(figures["return"]), "steps to success": cell(figures["steps_to_success"])}
        row |= {"cost": cell(figures["cost"])} if has_cost else {}
        row |= {"ended early": cell(figures["ended_early"], percent)} if ends_early else {}
        row |= {f"collision: {kind}": cell(figures["collision_by_kind"][kind], percent) for kind in kinds}
        return row | (extra[agent] if extra else {})

    note = f"{first['episodes']} held-out episodes; 95% intervals over {over}."
    if diverged := [f"{name} {own['diverged']}" for name, own in agents.items() if own["diverged"]]:
        note += f" Diverged episodes, counted as failures: {', '.join(diverged)}."
    if any_and_last_differ:
        is_last = all(own["success"] == own["success_last"] for own in agents.values())
        note += f" Success counts at {'the last' if is_last else 'any'} step; env.success_at changes that."
    if repeated := [name for name, own in agents.items() if own["identical"]]:
        note += (
            f" Every seed gave the same episode for {', '.join(repeated)}. That is one trial from one start,"
            " so it has no interval over episodes."
        )
    rows = {agent: cells(agent) for agent in agents}
    first_row = next(iter(rows.values()))
    if len(agents) == 1:
        return Table("Utility", ["", *agents], [list(item) for item in first_row.items()], note)
    return Table("Utility", ["", *first_row], [[agent, *row.values()] for agent, row in rows.items()], note)
