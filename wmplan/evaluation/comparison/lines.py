"""The cuts through a comparison that its figures draw and its conclusion speaks of."""

from collections.abc import Iterable
from typing import NamedTuple

from wmplan.evaluation.comparison.paired import PairedDifference
from wmplan.evaluation.comparison.results import Comparison, PlannerSetting, Setting, SettingFigures
from wmplan.evaluation.utility.scores import FigureName, UtilityFigures
from wmplan.metrics.intervals import Interval
from wmplan.report.run_figures import HEADLINE_HORIZON

SETTINGS: tuple[Setting, ...] = ("horizon", "budget")
HEADLINES: tuple[FigureName, ...] = ("safe_success", "success", "return")  # in the order of preference


class ModelPoint(NamedTuple):
    """A row of the comparison, beside what was measured of its model."""

    row: str
    model: str
    planner: str
    rmse: float | None  # at `error_horizon`; None also where the models' errors do not compare
    rank_correlation: Interval | None  # only for the planner whose candidates were played


def headline(rows: Iterable[UtilityFigures], differences: Iterable[PairedDifference]) -> FigureName:
    """The first figure in which a difference is established, or else the first that varies, or the return."""
    rows = list(rows)
    established = {own["figure"] for own in differences if own["established"]}
    measured = [name for name in HEADLINES if all(row[name] for row in rows)]
    varying = [name for name in measured if len({own["mean"] for row in rows if (own := row[name])}) > 1]
    return next((name for name in measured if name in established), varying[0] if varying else "return")


def swept_rows(result: Comparison) -> list[str]:
    return list(dict.fromkeys(point["row"] for point in result["sweep"]))


def along(result: Comparison, row: str, setting: Setting) -> dict[str, SettingFigures]:
    """The row's points that differ in `setting` alone, by their labels. Empty unless there are several.

    Horizons are at the largest budget or the fixed number of plans, and budgets at the horizon nearest to the
    row's own. The row itself is among them if it lies on that line.
    """
    swept = [point for point in result["sweep"] if point["row"] == row]
    own: SettingFigures = {**_own_setting(result, row, swept[0]["planner"]), **result["utility"][row]}
    points: list[SettingFigures] = [own, *swept]
    if setting == "budget":
        horizon = min(
            (point["horizon"] for point in swept), key=lambda horizon: abs(horizon - own["horizon"])
        )
        points = [point for point in points if point["horizon"] == horizon]
    elif "plans" not in result:
        budget = max(point["budget"] for point in swept)
        points = [point for point in points if point["budget"] == budget]
    line = {f"{setting} {own[setting]}": own for own in sorted(points, key=lambda point: point[setting])}
    return line if len(line) > 1 else {}


def held_fixed(result: Comparison, point: SettingFigures, setting: Setting) -> str:
    """What stays the same on the line along `setting` that `point` lies on."""
    if setting == "budget":
        return f"horizon {point['horizon']}"
    return f"{result['plans']:,} plans" if "plans" in result else f"a budget of {point['budget']:,}"


def _own_setting(result: Comparison, row: str, planner: str) -> PlannerSetting:
    for model in result.get("models", {}).values():
        if row in model["rows"]:
            return model["rows"][row]
    return {"planner": planner, "budget": result["budget"], "horizon": result["horizon"]}


def error_horizon(result: Comparison) -> int:
    """The horizon whose rollout error stands for a model's whole curve."""
    errors = [model["error"] for model in result.get("models", {}).values() if model["error"]]
    return min([HEADLINE_HORIZON, *(len(error["rmse"]) for error in errors)])


def model_points(result: Comparison) -> list[ModelPoint]:
    models = result.get("models", {})
    horizon = error_horizon(result)
    # Persistence depends on the episodes and the unit alone, so it shows whether the models share those.
    baselines = {error["persistence_rmse"][horizon - 1] for own in models.values() if (error := own["error"])}
    points = []
    for name, model in models.items():
        rmse = model["error"]["rmse"][horizon - 1] if model["error"] and len(baselines) == 1 else None
        decisions = model["decisions"]
        for row, setting in model["rows"].items():
            correlation = decisions["rank_correlation"] if decisions and row == model["lead"] else None
            points.append(ModelPoint(row, name, setting["planner"], rmse, correlation))
    return points
