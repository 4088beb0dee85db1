"""Applies each model's monitor to each log, and counts what it gets right."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wmplan import metrics
from wmplan.core import progress
from wmplan.monitoring import outputs, scores
from wmplan.monitoring.alarms import raise_alarms
from wmplan.monitoring.budget import Count
from wmplan.monitoring.destination import csv_names
from wmplan.monitoring.fitted import Monitor, Watched
from wmplan.monitoring.fitting import Settings, fit
from wmplan.monitoring.models.choice import Choice
from wmplan.monitoring.results import LogResult, Trace
from wmplan.monitoring.rows import PreparedLog
from wmplan.monitoring.scores import Scored
from wmplan.monitoring.series import Series, ages
from wmplan.runs.folder import RunFolder, replacing

MAX_LOGS_DRAWN = 24
_FEW_ROWS = 10  # a wait for history that is not worth a warning


class Job(NamedTuple):
    models: list[Choice]  # the first raises the alarms
    saved: Monitor | None  # with one, nothing is fitted
    settings: Settings
    lead_rows: int
    folder: RunFolder
    save: Path | None
    quiet: bool


@dataclass
class Findings:
    logs: list[LogResult] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)
    by_model: dict[str, list[Scored]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def watch_logs(job: Job, logs: list[PreparedLog], pending: ExitStack) -> tuple[Findings, Monitor]:
    """Also returns the monitor behind the last log's alarms. Closing `pending` puts the CSVs in place."""
    found = Findings()
    with progress.bar("Monitoring", len(logs) * len(job.models), job.quiet) as advance:
        for log, csv in zip(logs, csv_names([log.log.source.path for log in logs]), strict=True):
            series = log.series()
            found.warnings += log.warnings
            for model in job.models:
                settings = job.settings._replace(model=model, period=log.period, silent=log.silent)
                monitor = job.saved or fit(log.columns, log.training_series(), settings)
                watched = _watch(monitor, log, series)
                scored = _score(job, monitor, log, watched)
                found.by_model.setdefault(monitor.name, []).append(scored)
                found.warnings += _warnings(job, monitor, log, series)
                if model is job.models[0]:
                    alarming = monitor
                    found.logs.append(outputs.log_result(monitor, log, csv, watched.own, scored))
                    partial = pending.enter_context(replacing(job.folder.path / csv))
                    outputs.write_rows(partial, log, watched, with_no_model=monitor.rule is raise_alarms)
                    if len(found.traces) < MAX_LOGS_DRAWN:
                        found.traces.append(outputs.trace(log, watched))
                advance()
    return found, alarming


def _watch(monitor: Monitor, log: PreparedLog, series: Series) -> Watched:
    """Keeps the surprise and the alarms of the scored rows only."""
    rows, surprise, alarms = monitor.watch(series, log.watched_from, with_curve=log.labels is not None)
    unscored = log.train_rows - log.watched_from
    return Watched(rows, surprise[unscored:], {name: found.after(unscored) for name, found in alarms.items()})


def _score(job: Job, monitor: Monitor, log: PreparedLog, watched: Watched) -> Scored:
    start = log.train_rows
    labels, seconds = (None if x is None else x[start:] for x in (log.labels, log.log.seconds))
    first = watched.rows.part(start).first
    on = watched.own.on
    healthy = away_from_faults = np.ones(len(on), bool)
    if labels is not None:
        healthy = labels == 0
        away_from_faults = healthy & metrics.lead_times(labels == 1, on, np.arange(len(on)), job.lead_rows)[1]
    detectors = {
        name: scores.Detected(
            int(found.on.sum()),
            [] if labels is None else scores.tallies(labels, found.raised, seconds, first, job.lead_rows),
        )
        for name, found in watched.alarms.items()
    }
    usable = np.r_[np.zeros(start, bool), healthy]
    fidelity = monitor.forecast_errors(watched.rows, usable, job.settings.horizon)
    differing = int((on != watched.alarms["no_model"].on).sum())
    return Scored(detectors, fidelity, Count.of(on, away_from_faults, log.columns.step), len(on), differing)


def _warnings(job: Job, monitor: Monitor, log: PreparedLog, series: Series) -> list[str]:
    path = log.log.source.path
    found = [note if job.saved else f"{path}: {note}" for note in monitor.warnings]  # `load` named its file
    settle = monitor.model.settle
    waiting = (ages(series.first)[log.train_rows :] < settle).sum()
    if waiting and settle > _FEW_ROWS:
        found.append(
            f"{path}: the model {monitor.name} needs {settle} rows of history, so after the log's start or a "
            f"gap some channels go unwatched: {waiting:,} rows in all."
        )
    return found
