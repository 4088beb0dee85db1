"""Checks every log, scores each, and writes the results."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from wmplan.core import machine
from wmplan.core.errors import InputError
from wmplan.core.objects import accepting_objects
from wmplan.core.tables import convert
from wmplan.data.logs.log import read_log
from wmplan.data.logs.options import LogOptions
from wmplan.monitoring import example, stored
from wmplan.monitoring.budget import Budget, parse_period
from wmplan.monitoring.destination import RESULT, check_destination
from wmplan.monitoring.fitted import Monitor
from wmplan.monitoring.fitting import Settings
from wmplan.monitoring.forecasts import MAX_HORIZON
from wmplan.monitoring.models.choice import DEFAULT, choices
from wmplan.monitoring.results import MonitorResult, MonitorScores, SimulatorChecks
from wmplan.monitoring.rows import PreparedLog, Wanted, prepare
from wmplan.monitoring.scores import summarise
from wmplan.monitoring.watched import Job, watch_logs
from wmplan.report.page import write_report
from wmplan.runs.folder import FORMAT, RunFolder

MAX_FILES = 1000
_LEAD_ROWS = 60


@accepting_objects()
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
    simulated: bool | str = False,
    horizon: int = 20,
    lead_rows: int | None = None,
    seed: int = 0,
    quiet: bool = False,
    model: Any = None,
    false_alarms: str | None = None,
    period: str | None = None,
    **reading: Any,
) -> MonitorResult:
    """Fits on the first rows of each log and scores the rest. `reading` takes the keys of `LogOptions`.

    With `load`, nothing is fitted. `simulated` is True for the built-in motor, or names another simulation.
    `model` is a name or an object, or a list of them to compare, of which the first raises the alarms.
    `false_alarms` is a budget such as "1/day" or "1%", and `period` the length of a cycle, such as "8h".
    """
    started = time.monotonic()
    paths = [Path(file) for file in ([files] if isinstance(files, str | Path) else files)]
    options = convert(reading | {"ignore": ignore}, LogOptions)
    _check_files(paths, bool(simulated), bool(save), bool(load))
    if not (1 <= horizon <= MAX_HORIZON and 0 <= seed < 2**32 and min(train_rows or 0, lead_rows or 0) >= 0):
        raise InputError(f"--horizon must be 1 to {MAX_HORIZON}, --seed under 2^32, and no count negative.")
    budget = None if false_alarms is None else Budget.parse(false_alarms)
    cycle = None if period is None else parse_period(period)
    machine.configure_jax()
    models = choices(DEFAULT if model is None else model)
    if load and (budget or cycle or len(models) > 1):
        raise InputError(
            "--load fits nothing, so it takes no --false-alarms, no --period and no second model."
        )
    saved = stored.load(Path(load), None if model is None else models[0], horizon) if load else None
    budget = saved.budget if saved else budget

    folder = RunFolder(out or "runs/monitor")
    if simulated:
        paths = [example.log_path(folder, "motor" if simulated is True else simulated)]
    save = Path(save) if save else None
    check_destination(folder, paths, save)
    if simulated:
        made = example.write_log(paths[0], seed)
        label = "fault"
        actions = made.actions
        train_rows = made.train_rows if train_rows is None else train_rows
        lead_rows = made.lead_rows if lead_rows is None else lead_rows
    every_column = any(choice.takes_own_units for choice in models)
    wanted = Wanted(train_rows, label or "", actions, every_column, cycle, budget)
    logs = [prepare(read_log(path, options), wanted, saved.columns if saved else None) for path in paths]
    _check_times(logs, saved, load)

    settings = Settings(horizon=horizon, seed=seed, budget=budget)
    job = Job(models, saved, settings, _LEAD_ROWS if lead_rows is None else lead_rows, folder, save, quiet)
    # The motor's checks score 400,000 rows, which another model may take hours for.
    with_checks = simulated in (True, "motor") and models[0].name == DEFAULT
    return _run(job, logs, with_checks, started)


def _run(job: Job, logs: list[PreparedLog], with_checks: bool, started: float) -> MonitorResult:
    """The CSVs are put in place last, so that a failure leaves the last result whole."""
    folder = job.folder
    with folder.locked(results=()), ExitStack() as pending:
        found, monitor = watch_logs(job, logs, pending)
        if job.save:
            stored.save(monitor, job.save)
        with_checks &= monitor.columns.actions == ["load"]
        result: MonitorScores = {
            "format": FORMAT,
            "folder": str(folder.path),
            **summarise(found.by_model, monitor, job.lead_rows),
            **(example.checks(monitor, job.settings.seed) if with_checks else SimulatorChecks()),
            "files": found.logs,
            "warnings": list(dict.fromkeys(found.warnings)),
            "wall_seconds": time.monotonic() - started,
        }
        with folder.new_result(RESULT, *(log["csv"] for log in found.logs)):
            pending.close()
            folder.write_json(RESULT, {**result, "traces": found.traces})
        return {**result, "report": str(write_report([folder.path]))}


def _check_files(paths: list[Path], simulates: bool, saves: bool, loads: bool) -> None:
    if simulates == bool(paths) or len(paths) > MAX_FILES:
        raise InputError(f"Name between 1 and {MAX_FILES:,} logs, or else use --example.")
    if saves and (len(paths) > 1 or loads):
        raise InputError("--save takes the monitor that is fitted on one log. Name one, without --load.")
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("A log is named twice, and would count twice.")


def _check_times(logs: list[PreparedLog], saved: Monitor | None, load: str | Path | None) -> None:
    has_times = {log.log.seconds is not None for log in logs}
    if len(has_times) > 1:
        raise InputError(
            "Some of these logs have times and some do not, so their lead times cannot be pooled."
        )
    if saved and saved.has_cycle and has_times != {saved.columns.step is not None}:
        raise InputError(f"{load} follows a cycle, so these logs need times if and only if its own had them.")
