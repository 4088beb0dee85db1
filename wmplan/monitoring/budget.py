"""A budget of false alarms: the threshold that keeps to it on healthy rows, and the rate achieved."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool
from msgspec import Struct

from wmplan.core.errors import InputError
from wmplan.monitoring.alarms import sweep
from wmplan.monitoring.calibration import Calibration, calibrate
from wmplan.monitoring.results import BudgetResult
from wmplan.monitoring.series import Residuals

_SECONDS = {"s": 1, "second": 1, "min": 60, "minute": 60, "h": 3600, "hour": 3600, "d": 86_400, "day": 86_400}
_SECONDS |= {"week": 7 * 86_400, "month": 30 * 86_400, "year": 365 * 86_400}
_NUMBER = r"((?:\d+\.?\d*|\.\d+)(?:e-?\d{1,2})?)"
_MULTIPLES = tuple(2 ** (np.arange(24, -25, -1) / 8))  # of the default threshold, from high to low
_RELIABLE = 5  # alarms that make a rate worth trusting
_MAX_SHARE = 0.2  # of the rows in alarm; beyond it alarms merge, and their count falls again


class Span(NamedTuple):
    size: float
    in_rows: bool  # or else in seconds


def span(text: str) -> Span | None:
    """From "day", "8 h" or "1000 rows"."""
    found = re.fullmatch(rf"{_NUMBER}?\s*(rows?|{'|'.join(_SECONDS)})s?", text.strip().lower())
    if not found or (size := float(found[1] or 1) * _SECONDS.get(found[2], 1)) == 0:
        return None
    return Span(size, found[2].startswith("row"))


def parse_period(text: str) -> Span:
    if not (found := span(str(text))):
        raise InputError(f"--period cannot be {text!r}. Give a length and its unit, as in 8h or 96rows.")
    return found


class Budget(Struct, frozen=True):
    allowed: float
    unit: str  # "%" of the rows in alarm, or the span in which that many alarms may start

    @classmethod
    def parse(cls, text: str) -> "Budget":
        found = re.fullmatch(rf"{_NUMBER}\s*(?:(%)|(?:/|per|an?\s)\s*(.+))", str(text).strip().lower())
        if not found or not float(found[1]) or not (float(found[1]) < 100 if found[2] else span(found[3])):
            raise InputError(
                f"--false-alarms cannot be {text!r}. Give a number above 0 and its unit: alarms, as in "
                "1/day, 0.5/h or 2/10000rows, or a share of the rows, as in 1%."
            )
        return cls(float(found[1]), found[2] or found[3])

    @property
    def needs_times(self) -> bool:
        return bool((per := span(self.unit)) and not per.in_rows)

    def rate(self, count: "Count") -> float:
        """In the unit of the budget."""
        if per := span(self.unit):
            return count.alarms * per.size / (count.rows if per.in_rows else count.seconds)
        return 100 * count.alarm_rows / count.rows


class Count(NamedTuple):
    """Of false alarms, and of the healthy rows in which they could start."""

    alarms: int
    alarm_rows: int
    rows: int
    seconds: float

    @classmethod
    def of(cls, on: Bool[np.ndarray, " n"], healthy: Bool[np.ndarray, " n"], step: float | None) -> "Count":
        """An alarm that starts in a fault and outlasts it is not a false one."""
        starts = on & ~np.r_[False, on[:-1]]
        false = np.r_[False, healthy[starts]][np.cumsum(starts)] & on & healthy
        rows = int(healthy.sum())
        return cls(int((starts & healthy).sum()), int(false.sum()), rows, rows * (step or 0))

    @classmethod
    def total(cls, counts: Sequence["Count"]) -> "Count":
        return cls._make(sum(column) for column in zip(*counts, strict=True))


def _held_out_counts(fitted: Calibration, residuals: Residuals, step: float | None) -> list[Count]:
    """For each multiple. Each half of the rows is watched with the limits that the other half gives."""
    middle = len(residuals.first) // 2
    halves = [Residuals(*(x[part] for x in residuals)) for part in (slice(middle), slice(middle, None))]
    found = []
    for watched, other in halves, halves[::-1]:
        start = np.nan_to_num(watched.values).sum(0) / np.maximum((~np.isnan(watched.values)).sum(0), 1)
        limits = calibrate(other, step)._replace(widening=fitted.widening, rows=fitted.rows)
        limits.reference[:-1] = start
        watched = watched._replace(first=np.r_[True, watched.first[1:]])
        raised = sweep(limits, watched, _MULTIPLES).raised
        found.append([Count.of(on, np.ones(len(on), bool), step) for on in raised.T])
    return [Count.total(both) for both in zip(*found, strict=True)]


def within(budget: Budget, residuals: Residuals, step: float | None) -> tuple[Calibration, bool]:
    """The lowest threshold that keeps to the budget, and whether the rows are too few to show that."""
    fitted = calibrate(residuals, step)
    counts = _held_out_counts(fitted, residuals, step)
    usable = max(([count.alarm_rows > _MAX_SHARE * count.rows for count in counts] + [True]).index(True), 1)
    alarms = np.array([count.alarms for count in counts[:usable]])
    # One standard error above the measured rate, so that new rows mostly keep to the budget too.
    upper = np.array([budget.rate(count) for count in counts[:usable]]) * (1 + np.maximum(alarms, 1) ** -0.5)
    chosen = max(int(np.argmax([*(upper > budget.allowed), True])) - 1, 0)
    multiple = _MULTIPLES[chosen]
    reliable = np.flatnonzero(alarms >= _RELIABLE)
    if alarms[chosen] >= _RELIABLE:
        return fitted._replace(multiple=np.array(multiple, np.float32)), bool(upper[chosen] > budget.allowed)
    # The rate is taken to fall exponentially with the threshold, which is cautious for normal noise.
    top = reliable[0] if len(reliable) else usable - 1
    low = top + int(np.argmax(np.minimum(alarms[top:], 4 * alarms[top])))
    if len(reliable) and low > top:
        slope = np.log(alarms[low] / alarms[top]) / (_MULTIPLES[top] - _MULTIPLES[low])
        multiple = max(multiple, _MULTIPLES[top] + np.log(upper[top] / budget.allowed) / slope)
    # If the training rows may not hold even one alarm, they are no ground for limits below the usual ones.
    rate_of_one = budget.rate(counts[0]._replace(alarms=1, alarm_rows=1))
    if low == top or not len(reliable) or rate_of_one > budget.allowed:
        multiple = max(multiple, 1)
    return fitted._replace(multiple=np.array(min(multiple, _MULTIPLES[0]), np.float32)), True


def achieved(budget: Budget, counts: Sequence[Count], labelled: bool) -> BudgetResult:
    total = Count.total(counts)
    rate = budget.rate(total) if total.rows else None
    return {
        "allowed": budget.allowed,
        "unit": "% of rows" if budget.unit == "%" else f"per {budget.unit}",
        "achieved": rate,
        "within": None if rate is None else rate <= budget.allowed,
        "false_alarms": total.alarms,
        "healthy_rows": total.rows,
        "labelled": labelled,
    }
