"""Chooses a log's channels, commands, labels and training rows, and checks them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from wmplan.data.logs.log import Log, carried_forward
from wmplan.data.logs.options import SECONDS
from wmplan.data.logs.source import folded
from wmplan.monitoring.budget import Budget, Span
from wmplan.monitoring.series import MAX_CHANNELS, Columns, Series

MIN_ROWS = 100
_LABEL_NAMES = ("anomaly", "label", "fault", "changepoint", "attack")


class Wanted(NamedTuple):
    train_rows: int | None = None
    label: str = ""
    actions: str | Sequence[str] = ()
    every_column: bool = False  # in the file's order, as a user's model expects them
    period: Span | None = None
    budget: Budget | None = None


class PreparedLog(NamedTuple):
    log: Log
    columns: Columns
    train_rows: int
    healthy: Bool[np.ndarray, " train_rows"]  # false for a labelled fault, which is not trained on
    labels: Float[np.ndarray, " n"] | None  # 1, 0, or NaN for a row without one
    warnings: list[str]
    silent: tuple[int, ...] = ()  # channels that a model reads, but that are not monitored
    period: float | None = None  # in the units of the clock

    @property
    def channels(self) -> list[str]:
        return self.columns.channels

    @property
    def watched_from(self) -> int:
        """The first scored row, or the last healthy one if the training rows end in a fault.

        The rule takes a drifting channel's first value as normal, so it must not start inside a fault.
        """
        if self.healthy.all() or self.healthy[-1]:
            return self.train_rows
        return int(np.flatnonzero(self.healthy)[-1])

    def series(self) -> Series:
        return self._series(slice(None), self.log.starts(self.columns.step))

    def training_series(self) -> Series:
        first = _training_starts(self.log, self.healthy, self.columns.step)
        return self._series(np.flatnonzero(self.healthy), first)

    def _series(self, rows: slice | np.ndarray, first: Bool[np.ndarray, " n"]) -> Series:
        log = self.log
        obs, commands = (log.table(names)[rows] for names in (self.channels, self.columns.actions))
        filled = (carried_forward(x, log.episodes[rows]) for x in (obs, commands))
        return Series(next(filled), next(filled), first, ~np.isnan(obs), _clock(log)[rows])


def _training_starts(log: Log, healthy: Bool[np.ndarray, " n"], step: float | None) -> Bool[np.ndarray, " m"]:
    """Which of the healthy rows start a segment. A fault that is left out counts as a gap."""
    after_fault = np.r_[False, ~healthy[:-1]]
    return (log.starts(step)[: len(healthy)] | after_fault)[healthy]


def _clock(log: Log) -> Float[np.ndarray, " n"]:
    """Counted from the times' own origin, so that a saved cycle keeps its phase in a later log."""
    if log.stamps is None or log.seconds is None:
        return np.arange(len(log), dtype=float)
    if log.stamps.dtype.kind == "M":
        return (log.stamps - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    steps = np.diff(log.stamps)
    unit = np.median(np.diff(log.seconds)[steps > 0] / steps[steps > 0]) if (steps > 0).any() else 1
    return log.stamps * min(SECONDS.values(), key=lambda seconds: abs(np.log(seconds / unit)))


def prepare(log: Log, wanted: Wanted, saved: Columns | None = None) -> PreparedLog:
    """Raises any input error now, so that nothing is fitted before every log is checked."""
    notes: list[str] = []
    silent: list[str] = []
    label = wanted.label
    labelled = log.named([label])
    if saved:
        log = log.with_empty_columns(saved.channels)  # a sensor that is dead throughout must alarm too
        channels = log.named(saved.channels)
        commands = log.named(saved.actions)
        rows = wanted.train_rows or 0
        if set(labelled) & {*channels, *commands}:
            raise log.source.error("the saved monitor reads this column, so it cannot be the label.", label)
        step = saved.step
        usual = log.usual_step(MIN_ROWS)
        if usual and step and not 2 / 3 < usual / step < 3 / 2:
            raise log.source.error(
                f"its rows are {usual:g} s apart, and the saved monitor's were {step:g} s."
            )
    else:
        rows = len(log) // 3 if wanted.train_rows is None else wanted.train_rows
        commands = log.named(wanted.actions if isinstance(wanted.actions, str) else list(wanted.actions))
        if set(labelled) & set(commands):
            raise log.source.error("the label cannot be an action too.", label)
        if rows < MIN_ROWS:
            raise log.source.error(
                f"too few rows: {rows} of its {len(log)} would be trained on, and {MIN_ROWS} are needed. "
                "Raise --train-rows, or give a longer log."
            )
    if len(log) - rows < 2:
        raise log.source.error(f"too few rows: it has {len(log)}, and --train-rows takes {rows}. Lower that.")
    labels = _labels(log, labelled[0], rows, notes) if labelled else None
    healthy = np.ones(rows, bool) if saved or labels is None else _healthy(log, labels[:rows], notes)
    if not saved:
        channels = _monitored_channels(log, healthy, labelled, commands, notes)
        step = log.usual_step(rows)
        if (~_training_starts(log, healthy, step)).sum() < MIN_ROWS // 2:
            raise log.source.error(
                "too few training rows follow another in their episode without a gap or a labelled fault."
            )
        if wanted.every_column:
            silent = [name for name in log.columns if name not in labelled + commands + channels]
            channels = [name for name in log.columns if name not in labelled + commands]
        if len(channels) + len(commands) > min(MAX_CHANNELS, healthy.sum() // 2):
            raise log.source.error(
                f"it has {len(channels) + len(commands)} channels. The limit is {MAX_CHANNELS}, and each "
                "needs two training rows. Use --ignore, or raise --train-rows."
            )
    if wanted.budget and wanted.budget.needs_times and not step:
        raise log.source.error("it has no times, so give --false-alarms in rows, as in 1/1000rows or 1%.")
    if empty := sum(int(np.isnan(log.columns[name]).sum()) for name in channels + commands):
        notes.append(f"{empty:,} empty cell(s) take the last value before them.")
    warnings = log.warnings + [f"{log.source.path}: {note}" for note in notes]
    period = _period(log, wanted.period, step, healthy) if wanted.period else None
    columns = Columns(channels, commands, step)
    silent_places = tuple(map(channels.index, silent))
    return PreparedLog(log, columns, rows, healthy, labels, warnings, silent_places, period)


def _period(log: Log, period: Span, step: float | None, healthy: Bool[np.ndarray, " n"]) -> float:
    if not period.in_rows and not step:
        raise log.source.error("it has no times, so give --period in rows, as in 96rows.")
    length = period.size * (step or 1) if period.in_rows else period.size
    trained_span = np.ptp(_clock(log)[np.flatnonzero(healthy)]) + (step or 1)
    if not 2 * (step or 1) <= length <= trained_span / 2:
        raise log.source.error("--period must span at least two rows, and the training rows two periods.")
    return length


def _monitored_channels(
    log: Log, healthy: Bool[np.ndarray, " n"], labelled: list[str], commands: list[str], notes: list[str]
) -> list[str]:
    """The channels to monitor, sorted by name so that the order of columns changes nothing."""
    channels = []
    for name in sorted(log.columns.keys() - set(labelled), key=folded):
        column = log.columns[name][: len(healthy)]
        known = ~np.isnan(column)
        values = column[known & healthy]
        if len(values) < MIN_ROWS // 2:
            raise log.source.error(
                f"too few values: {len(values)} in the training rows. Leave it out with --ignore.", name
            )
        if name in commands:
            continue
        if folded(name) in _LABEL_NAMES:
            notes.append(
                f"{name!r} is treated as a sensor. If it is a label, name it in --label or --ignore."
            )
        if np.ptp(values) <= 1e-12 * np.abs(values).max():
            notes.append(f"{name!r} never changes in the training rows, and is not monitored.")
            continue
        steps = np.diff(column[known])  # with the faults, since a counter would jump where they are left out
        if np.ptp(steps) <= 1e-6 * np.abs(steps).max():
            notes.append(
                f"{name!r} is a counter, and is not monitored. If it is the time, name it in --time."
            )
            continue
        channels.append(name)
    if not channels:
        raise log.source.error("no column of sensor values changes in the training rows.")
    return channels


def _labels(log: Log, name: str, rows: int, notes: list[str]) -> np.ndarray:
    labels = log.columns[name]
    empty = np.isnan(labels)
    if (bad := ~empty & (labels != 0) & (labels != 1)).any():
        problem = f"a label is 1 for a fault or 0, not {labels[bad.argmax()]:g}."
        raise log.source.error(problem, name, int(log.rows[bad.argmax()]))
    if empty.any() and not (labels == 0).any():
        labels = np.nan_to_num(labels)
        notes.append(f"{name!r} holds no 0, so its empty cells count as healthy.")
    elif empty[rows:].all():
        raise log.source.error("no row after the training rows has a label.", name)
    elif empty[rows:].any():
        notes.append(f"{empty[rows:].sum():,} row(s) have no label, and are in no count.")
    return labels


def _healthy(log: Log, labels: Float[np.ndarray, " n"], notes: list[str]) -> Bool[np.ndarray, " n"]:
    """Which training rows are not labelled faulty."""
    faulty = labels == 1
    if len(labels) - faulty.sum() < MIN_ROWS:
        raise log.source.error(
            f"too few rows: {faulty.sum():,} of its {len(labels):,} training rows are labelled faulty, and "
            f"{MIN_ROWS} healthy ones are needed. Raise --train-rows, or check that 1 marks a fault."
        )
    if faulty.any():
        notes.append(f"{faulty.sum():,} training row(s) are labelled faulty, and are left out of training.")
    return ~faulty
