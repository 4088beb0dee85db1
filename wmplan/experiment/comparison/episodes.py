"""compare.csv: a row for each episode of a comparison and of its sweeps."""

from wmplan.experiment.comparison.plan import Plan, Row
from wmplan.experiment.comparison.playing import Played


def episode_table(plan: Plan, played: Played) -> list[dict[str, object]]:
    rows = {row.name: row for row in plan.table}  # a policy from elsewhere has none
    results = dict(played.table)
    for point in plan.sweep + plan.cost_sweep:
        if point.config != rows[point.name].config:  # otherwise its episodes are those of its row
            rows[_point_name(point)] = point
            results[_point_name(point)] = played.results[point.key]
    return [
        {"agent": name, "run_seed": run.config.seed, **episode, **_settings(rows.get(name), index)}
        for name, result in results.items()
        for index, run in enumerate(plan.main.runs)
        for episode in result.rows[index]
    ]


def _point_name(point: Row) -> str:
    """A sweep's point has a name of its own, so that a mean by `agent` never mixes settings."""
    config = point.config
    name = f"{point.name}, horizon {config.agent.horizon}, budget {config.agent.budget}"
    return name if config.objective.budget is None else f"{name}, cost budget {config.objective.budget}"


def _settings(row: Row | None, run_index: int) -> dict[str, object]:
    settings: dict[str, object] = dict.fromkeys(["planner", "horizon", "budget", "cost_budget"])
    if row and row.searches:
        settings |= row.setting
        settings["cost_budget"] = row.config.objective.budget
    if row and row.model.is_checkpoint and not row.is_reference:
        settings["updates"] = row.model.runs[run_index].updates
    return settings
