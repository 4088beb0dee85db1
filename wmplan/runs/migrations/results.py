"""Gives result files the keys that were added after they were written. None means "not measured"."""

from collections.abc import Callable
from typing import Any

Record = dict[str, Any]
_EARLIER_RULES = (
    "An earlier release gave this verdict. It judged the agent, with random actions as the only control, so "
    "it does not show that any success is owed to the model. Its horizon and blame rest on forecast error. "
    "`wmplan evaluate RUN --axes verdict` judges the model."
)


def _fill(record: Record | None, *keys: str) -> None:
    if record:
        record |= {key: None for key in keys if key not in record}


def _utility(figures: Record) -> None:
    _fill(figures, "identical", "success_any", "success_last", "cost", "ended_early")


def _verdict(verdict: Record | None) -> None:
    """A verdict that was given without controls must not pass for one on the model."""
    if verdict and "model_helps" not in verdict:
        verdict["label"] += ", by earlier rules"
        verdict["reasons"].insert(0, _EARLIER_RULES)
        verdict["model_helps"] = None


def _scores(scores: Record) -> None:
    for figures in scores.get("utility", {}).values():
        _utility(figures)
    if held_out := scores.get("fidelity"):
        for curves in held_out, held_out.get("random"), held_out.get("contacts"):
            _fill(curves, "linear_rmse", "starts", "episodes")
    for change in scores.get("shift", {}).values():
        for point in change.get("points", []):
            _scores(point)
    _fill(scores.get("roles", {}).get("policy_evaluator"), "pairs")
    _verdict(scores.get("verdict"))


def _comparison(comparison: Record) -> None:
    _scores(comparison)
    comparison.setdefault("conclusion", [])
    comparison.setdefault("warnings", [])
    comparison.setdefault("policies", {})
    for point in comparison["sweep"]:
        _fill(point, "plans", "beats")
    for point in *comparison["sweep"], *comparison.get("cost_sweep", []):
        _utility(point)
        point.setdefault("row", point["planner"])
    for model in comparison.get("models", {}).values():
        _fill(model, "lead", "decisions")


def _monitor(result: Record) -> None:
    if "files" not in result:  # a saved monitor, which the user may have given this name
        return
    _fill(result, "worth", "budget")
    result.setdefault("models", {})
    result["baselines"] = result["baselines"] or {}
    for log in result["files"]:
        log.setdefault("predictors", {})


# By format and file name. Format 1 is still written, so these leave a complete record as it is.
_MIGRATIONS: dict[tuple[int, str], Callable[[Record], None]] = {
    (1, "summary.json"): _scores,
    (1, "metrics.jsonl"): _scores,
    (1, "evaluation.json"): lambda evaluation: _scores(evaluation["axes"]),
    (1, "compare.json"): _comparison,
    (1, "monitor.json"): _monitor,
}


def migrate(name: str, record: Record) -> None:
    """In place. `record` is the content of the file `name`, or one row of it."""
    if migration := _MIGRATIONS.get((record["format"], name)):
        migration(record)
