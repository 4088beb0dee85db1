"""[qualify]: thresholds that a model must meet."""

import math
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from wmplan.config.schema import QualifyConfig
from wmplan.core.errors import InputError, unknown
from wmplan.core.tables import convert, leaves
from wmplan.evaluation.axis import Axis
from wmplan.report.axes import Check, Qualification, Scores


class Threshold(NamedTuple):
    axis: Axis
    figure: str  # dotted, from the axis's name on
    bound: str  # "at_least" or "at_most"
    value: float


def thresholds(config: QualifyConfig, axes: Mapping[str, Axis]) -> list[Threshold]:
    rates = [f"{name}.{path}" for name, axis in axes.items() for path in axis.rates]
    known = rates + [f"{name}.{path}" for name, axis in axes.items() for path in axis.numbers]
    found = []
    for bound, table in ("at_least", config.at_least), ("at_most", config.at_most):
        for figure, given in leaves(table):
            key = f"qualify.{bound}.{figure}"
            if not any(fnmatchcase(figure, pattern) for pattern in known):
                raise unknown("key", key, (f"qualify.{bound}.{name}" for name in known), list_choices=False)
            value = convert(given, float, key)
            is_rate = any(fnmatchcase(figure, rate) for rate in rates)
            if not math.isfinite(value) or (is_rate and not 0 <= value <= 1):
                raise InputError(f"{key} is {value:g}. It must be finite, and a rate is written 0.05 for 5%.")
            found.append(Threshold(axes[figure.partition(".")[0]], figure, bound, value))
    return found


def qualify(thresholds: Sequence[Threshold], scores: Scores) -> Qualification:
    """A figure that is not measured fails. One whose axis was not scored is left unchecked."""
    checks, unchecked = list[Check](), []
    for axis, figure, bound, limit in thresholds:
        if axis.name not in scores:
            unchecked.append(figure)
            continue
        value = axis.value(scores[axis.name], figure.split(".")[1:])
        passed = value is not None and (value >= limit if bound == "at_least" else value <= limit)
        checks.append(
            {"figure": figure, "bound": bound, "threshold": limit, "value": value, "passed": passed}
        )
    failed = [check["figure"] for check in checks if not check["passed"]]
    verdict = False if failed else None if unchecked else True
    return {"passed": verdict, "failed": failed, "unchecked": unchecked, "checks": checks}
