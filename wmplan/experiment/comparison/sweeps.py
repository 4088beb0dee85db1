"""The results of the sweeps over horizons, budgets and cost budgets."""

from collections.abc import Iterator

from wmplan.agents.multiplier import no_cost
from wmplan.evaluation.comparison import lines, paired
from wmplan.evaluation.comparison.results import Comparison, CostPoint, Effect, SweepPoint
from wmplan.experiment import assembly
from wmplan.experiment.comparison.plan import Plan, Row
from wmplan.experiment.comparison.playing import Played
from wmplan.experiment.comparison.scorer import RowResult

TARGET_SAFE_SUCCESS = 0.9  # a sweep reports the smallest budget that reaches it


def _place(row: Row) -> tuple[int, int]:
    return row.config.agent.horizon, row.config.agent.budget


def points(plan: Plan, played: Played) -> list[SweepPoint]:
    rivals: dict[tuple[int, int], dict[str, paired.Runs]] = {}
    for row in plan.sweep:
        rivals.setdefault(_place(row), {})[row.name] = played.results[row.key].rows
    beaten = dict(zip(rivals, paired.beaten(list(rivals.values())), strict=True))
    return [
        {
            "row": row.name,
            **row.setting,
            "plans": played.results[row.key].model_steps // assembly.steps_per_rollout(row.config),
            **played.results[row.key].figures,
            "beats": beaten[_place(row)][row.name],
        }
        for row in plan.sweep
    ]


def smallest_budgets(points: list[SweepPoint]) -> dict[str, int | None]:
    """For each row, the smallest budget that reached the target at any horizon, or None."""
    rates = [(point, rate["mean"]) for point in points if (rate := point["safe_success"])]
    good = [point for point, rate in rates if rate >= TARGET_SAFE_SUCCESS]
    names = dict.fromkeys(point["row"] for point, _ in rates)
    return {name: min((p["budget"] for p in good if p["row"] == name), default=None) for name in names}


def effects(plan: Plan, played: Played, comparison: Comparison) -> Iterator[Effect]:
    """Of one row, which is chosen without a look at the results. Testing all would widen every interval."""
    lead = plan.lead_row(plan.main)
    name = lead.name if lead and lead.searches else plan.sweep[0].name
    rows = [row for row in plan.table + plan.sweep if row.name == name]
    episodes = {_place(row): played.results[row.key].rows for row in rows}
    for setting in lines.SETTINGS:
        if line := lines.along(comparison, name, setting):
            runs = {label: episodes[point["horizon"], point["budget"]] for label, point in line.items()}
            yield {"setting": setting, "row": name, "paired": paired.paired(runs)}


def cost_point(row: Row, result: RowResult) -> CostPoint:
    if not result.calibrations:
        raise no_cost(row.config.env.cost_key)
    return {
        "row": row.name,
        "planner": row.planner,
        "cost_budget": result.calibrations[0]["cost_budget"],
        **result.figures,
        "calibrations": result.calibrations,
    }
