"""Applies one monitor to one log, and counts what it gets right."""

from typing import NamedTuple

import numpy as np

from wmplan import metrics
from wmplan.monitoring import scores
from wmplan.monitoring.alarms import Alarms
from wmplan.monitoring.budget import Count
from wmplan.monitoring.fitted import Monitor
from wmplan.monitoring.format1.monitor import FirstMonitor
from wmplan.monitoring.results import ForecastErrors
from wmplan.monitoring.rows import PreparedLog
from wmplan.monitoring.series import Series, ages

_FEW_ROWS = 10  # a wait for history that is not worth a warning


class Scored(NamedTuple):
    """What is pooled over logs."""

    detectors: dict[str, scores.Detected]
    fidelity: ForecastErrors | None
    false: Count  # without labels, every alarm counts as false
    differing: int  # rows that are in alarm with the model or without it, but not both
    notes: list[str]


def watch(
    monitor: Monitor | FirstMonitor, log: PreparedLog, series: Series, horizon: int, lead_rows: int
) -> tuple[np.ndarray, dict[str, Alarms], Scored]:
    """Also returns each row's surprise, and each detector's alarms."""
    start = log.train_rows
    labels, seconds = (None if x is None else x[start:] for x in (log.labels, log.log.seconds))
    surprise, alarms = monitor.watch(series, log.watched_from, labels is not None)
    unscored = start - log.watched_from
    surprise = surprise[unscored:]
    alarms = {name: found.after(unscored) for name, found in alarms.items()}
    on, first = alarms["world_model"].on, series.part(start).first
    healthy = outside = np.ones(len(on), bool)
    if labels is not None:
        healthy = labels == 0
        outside = healthy & metrics.lead_times(labels == 1, on, np.arange(len(on)), lead_rows)[1]
    detectors = {
        name: scores.Detected(
            int(found.on.sum()),
            [] if labels is None else scores.tallies(labels, found.raised, seconds, first, lead_rows),
        )
        for name, found in alarms.items()
    }
    fidelity = monitor.forecast_errors(series, start, healthy, horizon)
    differing = int((on != alarms["no_model"].on).sum())
    waiting = int((ages(series.first)[start:] < monitor.settle).sum()) * (monitor.settle > _FEW_ROWS)
    notes = [
        f"the model {monitor.name} needs {monitor.settle} rows of history, so after the log's start or a gap "
        f"some channels go unwatched: {waiting:,} rows in all."
    ] * bool(waiting)
    false = Count.of(on, outside, log.columns.step)
    return surprise, alarms, Scored(detectors, fidelity, false, differing, notes)
