"""[qualify]: thresholds that a model must meet."""

import math
import re
from collections.abc import Collection
from typing import Any, NamedTuple

from wmplan.core.errors import InputError, unknown
from wmplan.evaluation.plausibility.clips import EDITS, KINDS
from wmplan.experiment.config import Config
from wmplan.experiment.settings import convert, leaves

_RATES = [
    *(f"utility.{name}" for name in ("success", "collision", "safe_success")),
    *(f"plausibility.{kind}.{name}" for kind in (*KINDS, *EDITS) for name in ("pairwise_acc", "abs_auroc")),
    "reasoning.physion_style.accuracy",
    *(
        f"reasoning.phyre_style.{s}.{name}"
        for s in ("within", "across")
        for name in ("auccess", "above_random")
    ),
    *(
        f"reasoning.clevrer_style.{kind}.accuracy"
        for kind in ("descriptive", "predictive", "explanatory", "counterfactual")
    ),
]
_OTHERS = [
    "utility.return",
    "utility.steps_to_success",
    "fidelity.tolerance_horizon",
    *(f"roles.policy_evaluator.{name}" for name in ("pearson", "spearman", "optimism")),
    *(f"plausibility.{kind}.mean_margin" for kind in (*KINDS, *EDITS)),
]


class Threshold(NamedTuple):
    figure: str
    bound: str  # "at_least" or "at_most"
    value: float

    @property
    def axis(self) -> str:
        return self.figure.partition(".")[0]


def thresholds(config: Config) -> list[Threshold]:
    found = []
    for bound in "at_least", "at_most":
        for figure, given in leaves(getattr(config.qualify, bound)):
            key = f"qualify.{bound}.{figure}"
            general = re.sub(r"^(plausibility\.solidity)_[^.]+", r"\1", figure)  # of one kind of obstacle
            if general not in (*_RATES, *_OTHERS):
                raise unknown("key", key, (f"qualify.{bound}.{name}" for name in (*_RATES, *_OTHERS)), False)
            value = convert(given, float, key)
            if not math.isfinite(value) or (general in _RATES and not 0 <= value <= 1):
                raise InputError(f"{key} is {value:g}. It must be finite, and a rate is written 0.05 for 5%.")
            found.append(Threshold(figure, bound, value))
    return found


def qualify(config: Config, result: dict[str, Any], axes: Collection[str]) -> dict[str, Any]:
    """`{"qualification": ...}`, or nothing without thresholds. A figure that is not measured fails."""
    checks, unchecked = [], []
    for threshold in thresholds(config):
        if threshold.axis not in axes:
            unchecked.append(threshold.figure)
            continue
        value, (figure, bound, limit) = _figure(result, threshold.figure), threshold
        passed = value is not None and (value >= limit if bound == "at_least" else value <= limit)
        checks.append(
            {"figure": figure, "bound": bound, "threshold": limit, "value": value, "passed": passed}
        )
    if not checks and not unchecked:
        return {}
    failed = [check["figure"] for check in checks if not check["passed"]]
    verdict = False if failed else None if unchecked else True
    return {"qualification": {"passed": verdict, "failed": failed, "unchecked": unchecked, "checks": checks}}


def _figure(result: dict[str, Any], figure: str) -> float | None:
    axis, *path = figure.split(".")
    found: Any = next(iter(result[axis].values())) if axis == "utility" else result[axis]
    for key in path:
        found = found and found.get(key)
    return found["mean"] if isinstance(found, dict) else found
