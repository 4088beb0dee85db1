"""Scores of alarms against labelled faults. Each row is scored alone, with no point adjustment."""

from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike

from wmplan.metrics.arrays import matched


class AlarmCounts(TypedDict):
    """Rows that are true and false positives, and false and true negatives."""

    tp: int
    fp: int
    fn: int
    tn: int


class AlarmRates(TypedDict):
    """A rate is None if its denominator is 0."""

    f1: float | None
    false_alarm_rate: float | None
    missed_alarm_rate: float | None


def alarm_counts(faulty: ArrayLike, alarms: ArrayLike) -> AlarmCounts:
    """True and false positives and negatives, row by row, with no point adjustment."""
    truth, raised = (array != 0 for array in matched(faulty=faulty, alarms=alarms))
    return {
        "tp": int((truth & raised).sum()),
        "fp": int((~truth & raised).sum()),
        "fn": int((truth & ~raised).sum()),
        "tn": int((~truth & ~raised).sum()),
    }


def alarm_rates(tp: int, fp: int, fn: int, tn: int) -> AlarmRates:
    """F1, and the rates of false and missed alarms. A rate with no rows behind it is None."""

    def ratio(part: int, whole: int) -> float | None:
        return part / whole if whole else None

    return {
        "f1": ratio(2 * tp, 2 * tp + fp + fn),
        "false_alarm_rate": ratio(fp, fp + tn),
        "missed_alarm_rate": ratio(fn, fn + tp),
    }


def lead_times(
    faulty: ArrayLike, alarms: ArrayLike, times: ArrayLike, window: int
) -> tuple[list[float | None], np.ndarray]:
    """For each fault, its onset minus the time of its first alarm: negative is a delay, None undetected.

    An alarm counts from `window` rows before the onset, but not from inside the fault before, to the
    fault's end. Also returns which rows lie outside all those spans: there, an alarm is false.
    """
    faulty, alarms, times = matched(faulty=faulty, alarms=alarms, times=times)
    edges = np.flatnonzero(np.diff(faulty != 0, prepend=False, append=False)).reshape(-1, 2)
    leads: list[float | None] = []
    outside = np.ones(len(times), bool)
    free_from = 0
    for onset, end in edges:
        start = max(onset - window, free_from)
        raised = np.flatnonzero(alarms[start:end])
        leads.append(float(times[onset] - times[start + raised[0]]) if raised.size else None)
        outside[start:end], free_from = False, end
    return leads, outside
