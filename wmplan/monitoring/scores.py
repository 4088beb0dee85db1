"""Alarms against labels, for one log and pooled over several."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wmplan import metrics
from wmplan.metrics.alarms import AlarmCounts
from wmplan.monitoring.alarms import DEFAULT, MULTIPLES
from wmplan.monitoring.budget import Budget, Count, achieved
from wmplan.monitoring.fitted import Monitor
from wmplan.monitoring.results import (
    DetectorScores,
    ForecastErrors,
    LabelScores,
    LeadTime,
    ModelScores,
    PooledScores,
)
from wmplan.monitoring.worth import worth


class Tally(NamedTuple):
    """The counts of one detector at one threshold on one log."""

    counts: AlarmCounts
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
    durations = np.where(first, 0, np.diff(times, prepend=times[0]))  # a gap does not count as monitored time
    labelled = ~np.isnan(labels)
    found = []
    for alarms in raised[labelled].T:
        leads, healthy = metrics.lead_times(labels[labelled], alarms, times[labelled], window)
        false = alarms & healthy
        # An alarm that outlasts its fault is not a new false alarm.
        begun = false & ~np.r_[False, alarms[:-1]]
        monitored = None if seconds is None else float(durations[labelled][healthy].sum())
        counts = metrics.alarm_counts(labels[labelled], alarms)
        found.append(Tally(counts, leads, int(begun.sum()), int(false.sum()), int(healthy.sum()), monitored))
    return found


class Detected(NamedTuple):
    """One detector on one log."""

    alarm_rows: int
    tallies: list[Tally]  # empty for a log without labels


class Scored(NamedTuple):
    """One monitor on one log."""

    detectors: dict[str, Detected]
    fidelity: ForecastErrors | None
    false: Count  # without labels, every alarm counts as false
    rows: int
    differing: int  # rows that are in alarm with the model or without it, but not both


def summarise(by_model: dict[str, list[Scored]], monitor: Monitor, lead_rows: int) -> PooledScores:
    """`monitor` is one of the model that raises the alarms."""
    logs = by_model[monitor.name]
    scores = label_scores([log.detectors for log in logs])
    rows = sum(log.rows for log in logs)
    differing = sum(log.differing for log in logs)
    models = {name: _model_scores(scored, monitor.budget) for name, scored in by_model.items()}
    return {
        "model": monitor.name,
        "rows": rows,
        **scores,
        "worth": worth(scores, scores["baselines"]["no_model"], rows, differing, monitor.columns.step or 1),
        "budget": models[monitor.name]["budget"],
        "lead_rows": lead_rows,
        "fidelity": models[monitor.name]["fidelity"],
        "models": models,
    }


def _model_scores(logs: Sequence[Scored], budget: Budget | None) -> ModelScores:
    own = _pooled([log.detectors["world_model"] for log in logs])
    kept = achieved(budget, [log.false for log in logs], labelled=own["tp"] is not None) if budget else None
    return {**own, "fidelity": _pooled_forecasts([log.fidelity for log in logs]), "budget": kept}


def label_scores(logs: Sequence[dict[str, Detected]]) -> LabelScores:
    """Pools the logs, each of which has its detectors by name."""
    scores = {name: _pooled([log[name] for log in logs]) for name in logs[0]}
    return {**scores.pop("world_model"), "baselines": scores}


def _pooled(detected: Sequence[Detected]) -> DetectorScores:
    rows = sum(log.alarm_rows for log in detected)
    logs = [log.tallies for log in detected]
    if not logs[0]:
        rates = metrics.alarm_rates(0, 0, 0, 0)
        return DetectorScores(alarm_rows=rows, tp=None, fp=None, fn=None, tn=None, **rates, lead_time=None)
    counts = AlarmCounts(tp=0, fp=0, fn=0, tn=0)
    for name in "tp", "fp", "fn", "tn":
        counts[name] = sum(log[DEFAULT].counts[name] for log in logs)
    curve = [_lead_time(multiple, [log[i] for log in logs]) for i, multiple in enumerate(MULTIPLES)]
    rates = metrics.alarm_rates(**counts)
    return {"alarm_rows": rows, **counts, **rates, "lead_time": curve[DEFAULT], "lead_curve": curve}


def _lead_time(threshold: float, logs: Sequence[Tally]) -> LeadTime:
    leads = [lead for log in logs for lead in log.leads]
    detected = [lead for lead in leads if lead is not None]
    rows = sum(log.healthy_rows for log in logs)
    timed = all(log.healthy_seconds is not None for log in logs)
    hours = sum(log.healthy_seconds or 0 for log in logs) / 3600 if timed else 0
    return {
        "threshold": threshold,
        "faults": len(leads),
        "detected": len(detected),
        "median_lead": float(np.median(detected)) if detected else None,
        "unit": "seconds" if timed else "rows",
        "false_alarms_per_hour": sum(log.false_alarms for log in logs) / hours if hours else None,
        "healthy_rows_in_alarm": sum(log.false_rows for log in logs) / rows if rows else None,
    }


def _pooled_forecasts(logs: Sequence[ForecastErrors | None]) -> ForecastErrors | None:
    """Every forecast has the same weight, whichever log it is from."""
    if not (curves := [log for log in logs if log]):
        return None
    pooled = ForecastErrors(horizon=[], forecasts=[], mase=[], persistence_mase=[], crps=[])
    for i in range(max(len(log["horizon"]) for log in curves)):
        reaching = [log for log in curves if i < len(log["horizon"])]
        weights = [log["forecasts"][i] for log in reaching]
        pooled["horizon"].append(i + 1)
        pooled["forecasts"].append(sum(weights))
        for name in "mase", "persistence_mase", "crps":
            pooled[name].append(float(np.average([log[name][i] for log in reaching], weights=weights)))
    return pooled
