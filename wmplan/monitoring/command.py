"""Checks every log, scores each, and writes the results."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from wmplan.core import machine, progress
from wmplan.core.errors import InputError
from wmplan.core.objects import accepting_objects
from wmplan.core.tables import convert
from wmplan.data.logs.log import read_log
from wmplan.data.logs.options import LogOptions
from wmplan.monitoring import budget, example, fitted, outputs, scores
from wmplan.monitoring.budget import Budget
from wmplan.monitoring.destination import RESULT, check_destination, csv_names
from wmplan.monitoring.fitted import MAX_HORIZON, Monitor, Settings
from wmplan.monitoring.models.choice import DEFAULT, choices
from wmplan.monitoring.results import (
    LogResult,
    ModelScores,
    MonitorResult,
    MonitorScores,
    SimulatorChecks,
    Trace,
)
from wmplan.monitoring.rows import Wanted, prepare
from wmplan.monitoring.watched import Scored, watch
from wmplan.monitoring.worth import worth
from wmplan.report.page import write_report
from wmplan.runs.folder import FORMAT, RunFolder, replacing

MAX_FILES, MAX_LOGS_DRAWN = 1000, 24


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
    if bool(simulated) == bool(paths) or len(paths) > MAX_FILES:
        raise InputError(f"Name between 1 and {MAX_FILES:,} logs, or else use --example.")
    if save and (len(paths) > 1 or load):
        raise InputError("--save takes the monitor that is fitted on one log. Name one, without --load.")
    if not (1 <= horizon <= MAX_HORIZON and 0 <= seed < 2**32 and min(train_rows or 0, lead_rows or 0) >= 0):
        raise InputError(f"--horizon must be 1 to {MAX_HORIZON}, --seed under 2^32, and no count negative.")
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("A log is named twice, and would count twice.")
    allowed, cycle = None if false_alarms is None else Budget.parse(false_alarms), budget.span(str(period))
    if period is not None and not cycle:
        raise InputError(f"--period cannot be {period!r}. Give a length and its unit, as in 8h or 96rows.")
    machine.configure_jax()
    models = choices(DEFAULT if model is None else model)
    if load and (allowed or cycle or len(models) > 1):
        raise InputError(
            "--load fits nothing, so it takes no --false-alarms, no --period and no second model."
        )
    saved = fitted.load(Path(load), None if model is None else models[0], horizon) if load else None
    folder = RunFolder(out or "runs/monitor")
    if simulated:
        paths = [example.log_path(folder, "motor" if simulated is True else simulated)]
    check_destination(folder, paths, Path(save) if save else None)
    if simulated:
        made = example.write_log(paths[0], seed)
        label = "fault"
        actions = made.actions
        train_rows = made.train_rows if train_rows is None else train_rows
        lead_rows = made.lead_rows if lead_rows is None else lead_rows
    lead_rows, allowed = 60 if lead_rows is None else lead_rows, saved.budget if saved else allowed
    every_column = any(choice.takes_own_units for choice in models)
    wanted = Wanted(
        train_rows, label or "", actions, every_column, cycle, bool(allowed and allowed.needs_times)
    )
    logs = [prepare(read_log(path, options), wanted, saved.columns if saved else None) for path in paths]
    if len({log.log.seconds is None for log in logs}) > 1:
        raise InputError(
            "Some of these logs have times and some do not, so their lead times cannot be pooled."
        )
    if saved and saved.has_cycle and (logs[0].log.seconds is None) != (saved.columns.step is None):
        raise InputError(f"{load} follows a cycle, so these logs need times if and only if its own had them.")

    entries, traces, warnings = list[LogResult](), list[Trace](), list[str]()
    scored: dict[str, list[Scored]] = {}  # by model, for each log
    names = csv_names(paths)
    with (
        folder.locked(results=()),
        progress.bar("Monitoring", len(logs) * len(models), quiet) as advance,
        ExitStack() as pending,  # the CSVs are put in place last, so a failure leaves the last result whole
    ):
        for log, name in zip(logs, names, strict=True):
            series, settings = log.series(), Settings(horizon, seed, log.period, allowed, log.silent)
            warnings += log.warnings
            for choice in models:
                each = saved or Monitor.fit(log.columns, log.training_series(), choice, settings)
                surprise, alarms, found = watch(each, log, series, horizon, lead_rows)
                scored.setdefault(each.name, []).append(found)
                warnings += [f"{load or log.log.source.path}: {note}" for note in each.warnings]
                warnings += [f"{log.log.source.path}: {note}" for note in found.notes]
                if choice is models[0]:
                    first, own = each, alarms["world_model"]
                    entries.append(
                        {
                            **outputs.log_alarms(log, name, own),
                            **scores.label_scores([found.detectors]),
                            "fidelity": found.fidelity,
                            "predictors": each.describe(),
                        }
                    )
                    partial = pending.enter_context(replacing(folder.path / name))
                    with partial.open("wb") as file:
                        outputs.write_rows(file, log, surprise, alarms, isinstance(each, Monitor))
                    traces += [outputs.trace(log, surprise, own)] if len(traces) < MAX_LOGS_DRAWN else []
                advance()
        if save and isinstance(first, Monitor):
            first.save(Path(save))
        # These score 400,000 rows, which another model may take hours for.
        with_checks = simulated in (True, "motor") and models[0].name == DEFAULT
        with_checks &= first.columns.actions == ["load"]
        checks = example.checks(first, seed) if with_checks else SimulatorChecks()
        pooled = scores.label_scores([log.detectors for log in scored[first.name]])
        rows = sum(entry["rows"] for entry in entries)
        by_model = {name: _pooled(found, allowed) for name, found in scored.items()}
        differing = sum(log.differing for log in scored[first.name])
        result: MonitorScores = {
            "format": FORMAT,
            "folder": str(folder.path),
            "model": first.name,
            "rows": rows,
            **pooled,
            "worth": worth(pooled, pooled["baselines"]["no_model"], rows, differing, first.columns.step or 1),
            "budget": by_model[first.name]["budget"],
            "lead_rows": lead_rows,
            "fidelity": by_model[first.name]["fidelity"],
            "models": by_model,
            **checks,
            "files": entries,
            "warnings": list(dict.fromkeys(warnings)),
            "wall_seconds": time.monotonic() - started,
        }
        with folder.new_result(RESULT, *names):
            pending.close()
            folder.write_json(RESULT, {**result, "traces": traces})
        return {**result, "report": str(write_report([folder.path]))}


def _pooled(logs: Sequence[Scored], allowed: Budget | None) -> ModelScores:
    own = scores.pooled([log.detectors["world_model"] for log in logs])
    counts, labelled = [log.false for log in logs], own["tp"] is not None
    return {
        **own,
        "fidelity": scores.pooled_forecasts([log.fidelity for log in logs]),
        "budget": budget.achieved(allowed, counts, labelled) if allowed else None,
    }
