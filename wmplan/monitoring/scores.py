"""Alarms against labels, for one log and pooled over several."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wmplan import metrics
from wmplan.monitoring.alarms import MULTIPLES, USUAL

COUNTS = ("tp", "fp", "fn", "tn")


class Tally(NamedTuple):
    """Of one detector at one threshold on one log."""

    counts: dict[str, int]
    leads: list[float | None]
    false_alarms: int  # runs of alarmed rows, away from any fault
    false_rows: int
    healthy_rows: int
    healthy_seconds: float | None


def tallies(
    labels: np.ndarray, raised: np.ndarray, seconds: np.ndarray | None, first: np.ndarray, window: int
) -> list[Tally]:
    """One for each multiple of the threshold. A row whose label is NaN is in no count."""
    times = np.arange(len(labels), dtype=float) if seconds is None else seconds
    lasts = np.where(first, 0, np.diff(times, prepend=times[0]))  # a gap is no time spent watching
    labelled = ~np.isnan(labels)
    found = []
    for alarms in raised[labelled].T:
        leads, healthy = metrics.lead_times(labels[labelled], alarms, times[labelled], window)
        false = alarms & healthy
        # An alarm that outlasts its fault is no new one.
        begun = false & ~np.r_[False, alarms[:-1]]
        watched = None if seconds is None else float(lasts[labelled][healthy].sum())
        counts = metrics.alarm_counts(labels[labelled], alarms)
        found.append(Tally(counts, leads, int(begun.sum()), int(false.sum()), int(healthy.sum()), watched))
    return found


def pooled(logs: Sequence[list[Tally]]) -> dict[str, Any]:
    counts = {name: sum(log[USUAL].counts[name] for log in logs) for name in COUNTS}
    curve = [{"threshold": x} | _lead([log[i] for log in logs]) for i, x in enumerate(MULTIPLES)]
    return counts | metrics.alarm_rates(**counts) | {"lead_time": curve[USUAL], "lead_curve": curve}


def _lead(logs: Sequence[Tally]) -> dict[str, Any]:
    leads = [lead for log in logs for lead in log.leads]
    detected, rows = [lead for lead in leads if lead is not None], sum(log.healthy_rows for log in logs)
    timed = all(log.healthy_seconds is not None for log in logs)
    hours = sum(log.healthy_seconds or 0 for log in logs) / 3600 if timed else 0
    return {
        "faults": len(leads),
        "detected": len(detected),
        "median_lead": float(np.median(detected)) if detected else None,
        "unit": "seconds" if timed else "rows",
        "false_alarms_per_hour": sum(log.false_alarms for log in logs) / hours if hours else None,
        "healthy_rows_in_alarm": sum(log.false_rows for log in logs) / rows if rows else None,
    }


def pooled_forecasts(logs: Sequence[dict[str, Any] | None]) -> dict[str, Any] | None:
    """Every forecast weighs the same."""
    if not (curves := [log for log in logs if log]):
        return None
    rows = []
    for i in range(max(len(log["horizon"]) for log in curves)):
        have = [log for log in curves if i < len(log["horizon"])]
        weights = [log["forecasts"][i] for log in have]
        means = {
            name: float(np.average([log[name][i] for log in have], weights=weights))
            for name in ("mase", "persistence_mase", "crps")
        }
        rows.append({"horizon": i + 1, "forecasts": sum(weights)} | means)
    return {name: [row[name] for row in rows] for name in rows[0]}
