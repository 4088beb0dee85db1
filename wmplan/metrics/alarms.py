"""Scores of alarms against labelled faults. Every row counts for itself: there is no point adjustment."""

import numpy as np
from numpy.typing import ArrayLike

from wmplan.metrics.arrays import matched


def alarm_counts(faulty: ArrayLike, alarms: ArrayLike) -> dict[str, int]:
    truth, raised = (array != 0 for array in matched(faulty=faulty, alarms=alarms))
    cells = {"tp": truth & raised, "fp": ~truth & raised, "fn": truth & ~raised, "tn": ~truth & ~raised}
    return {name: int(rows.sum()) for name, rows in cells.items()}


def alarm_rates(tp: int, fp: int, fn: int, tn: int) -> dict[str, float | None]:
    """None for a rate that has no rows to be taken over."""
    fractions = {
        "f1": (2 * tp, 2 * tp + fp + fn),
        "false_alarm_rate": (fp, fp + tn),
        "missed_alarm_rate": (fn, fn + tp),
    }
    return {name: part / whole if whole else None for name, (part, whole) in fractions.items()}


def lead_times(
    faulty: ArrayLike, alarms: ArrayLike, times: ArrayLike, window: int
) -> tuple[list[float | None], np.ndarray]:
    """For each fault, its onset less the time of its first alarm: negative is a delay, None a miss.

    An alarm counts from `window` rows before the onset, but not from inside the fault before, to the
    fault's end. Also returns which rows lie outside all those spans: there, an alarm is false.
    """
    faulty, alarms, times = matched(faulty=faulty, alarms=alarms, times=times)
    edges = np.flatnonzero(np.diff(faulty != 0, prepend=False, append=False)).reshape(-1, 2)
    leads, outside, free_from = list[float | None](), np.ones(len(times), bool), 0
    for onset, end in edges:
        start = max(onset - window, free_from)
        raised = np.flatnonzero(alarms[start:end])
        leads.append(float(times[onset] - times[start + raised[0]]) if raised.size else None)
        outside[start:end], free_from = False, end
    return leads, outside
