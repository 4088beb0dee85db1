"""Checks every log, scores each, and writes the results."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wmplan.core import machine, progress
from wmplan.core.errors import InputError
from wmplan.core.tables import convert
from wmplan.data.logs.log import read_log
from wmplan.data.logs.options import LogOptions
from wmplan.monitoring import example, outputs, scores
from wmplan.monitoring.alarms import Alarms
from wmplan.monitoring.fitted import Monitor
from wmplan.monitoring.results import LogResult, MonitorResult, MonitorScores, SimulatorChecks, Trace
from wmplan.monitoring.rows import PreparedLog, prepare
from wmplan.report.page import write_report
from wmplan.runs.folder import FORMAT, RunFolder

MAX_FILES, MAX_HORIZON, MAX_LOGS_DRAWN = 1000, 500, 24


def monitor(
    files: str | Path | Sequence[str | Path] = (),
    train_rows: int | None = None,
    label: str | None = None,
    ignore: str | Sequence[str] = (),
    *,
    actions: str | Sequence[str] = (),
    out: str | Path | None = None,
    save: str | Path | None = None,
    load: str | Path | None = None,
    simulated: bool = False,
    horizon: int = 20,
    lead_rows: int | None = None,
    seed: int = 0,
    quiet: bool = False,
    **reading: Any,
) -> MonitorResult:
    """Fits on the first rows of each log and scores the rest. `reading` takes the keys of `LogOptions`.

    With `load`, nothing is fitted. With `simulated`, the log is that of the built-in motor.
    """
    started = time.monotonic()
    paths = [Path(file) for file in ([files] if isinstance(files, str | Path) else files)]
    options = convert(reading | {"ignore": ignore}, LogOptions)
    if simulated == bool(paths) or len(paths) > MAX_FILES:
        raise InputError(f"Name between 1 and {MAX_FILES:,} logs, or else use --example.")
    if save and (len(paths) > 1 or load):
        raise InputError("--save takes the monitor that is fitted on one log. Name one, without --load.")
    if not (1 <= horizon <= MAX_HORIZON and 0 <= seed < 2**32 and min(train_rows or 0, lead_rows or 0) >= 0):
        raise InputError(f"--horizon must be 1 to {MAX_HORIZON}, --seed under 2^32, and no count negative.")
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("A log is named twice, and would count twice.")
    folder, saved = RunFolder(out or "runs/monitor"), Monitor.load(Path(load)) if load else None
    outputs.check_destination(folder, paths, save)
    machine.configure_jax()
    if simulated:
        paths, label, actions = [example.write_log(folder, seed)], "fault", "load"
        train_rows = example.TRAIN_ROWS if train_rows is None else train_rows
    if lead_rows is None:
        lead_rows = example.LEAD_ROWS if simulated else 60
    actions = actions if isinstance(actions, str) else list(actions)
    logs = [prepare(read_log(path, options), train_rows, label or "", actions, saved) for path in paths]
    if len({log.log.seconds is None for log in logs}) > 1:
        raise InputError(
            "Some of these logs have times and some do not, so their lead times cannot be pooled."
        )

    entries, traces, tallies = list[LogResult](), list[Trace](), []
    with folder.locked(results=()), progress.bar("Monitoring", len(logs), quiet) as advance:
        for log, name in zip(logs, outputs.csv_names(paths), strict=True):
            series = log.series()
            fitted = saved or Monitor.fit(
                log.channels, log.actions, log.step, series.part(0, log.train_rows), seed
            )
            rows = fitted.standardised(series.part(log.train_rows))
            surprise = fitted.surprise(rows)
            alarms = fitted.alarms(rows, surprise)
            healthy = (
                np.ones(len(surprise), bool) if log.labels is None else log.labels[log.train_rows :] == 0
            )
            tallies.append(_tallies(log, alarms, rows.first, lead_rows))
            entries.append(
                {
                    **outputs.log_alarms(log, name, alarms["world_model"]),
                    **scores.label_scores(tallies[-1:]),
                    "fidelity": fitted.forecast_errors(rows, healthy, horizon),
                }
            )
            outputs.write_rows(folder.path / name, log, surprise, alarms)
            if len(traces) < MAX_LOGS_DRAWN:
                traces.append(outputs.trace(log, surprise, alarms["world_model"]))
            advance()
        if save:
            fitted.save(Path(save))
        checks = example.checks(fitted, seed) if simulated else SimulatorChecks()
        result: MonitorScores = {
            "format": FORMAT,
            "folder": str(folder.path),
            "rows": sum(entry["rows"] for entry in entries),
            "alarm_rows": sum(entry["alarm_rows"] for entry in entries),
            **scores.label_scores(tallies),
            "lead_rows": lead_rows,
            "fidelity": scores.pooled_forecasts([entry["fidelity"] for entry in entries]),
            **checks,
            "files": entries,
            "warnings": [warning for log in logs for warning in log.warnings],
            "wall_seconds": time.monotonic() - started,
        }
        folder.write_json("monitor.json", {**result, "traces": traces})
        return {**result, "report": str(write_report([folder.path]))}


def _tallies(
    log: PreparedLog, alarms: dict[str, Alarms], first: np.ndarray, window: int
) -> dict[str, list[scores.Tally]]:
    if log.labels is None:
        return {}
    labels, seconds = log.labels[log.train_rows :], log.log.seconds
    seconds = None if seconds is None else seconds[log.train_rows :]
    return {
        name: scores.tallies(labels, found.raised, seconds, first, window) for name, found in alarms.items()
    }
