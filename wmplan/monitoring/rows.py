"""Chooses a log's channels, commands, labels and training rows, and checks them."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from wmplan.data.logs.log import Log, carried_forward
from wmplan.data.logs.source import folded
from wmplan.monitoring.fitted import MAX_CHANNELS, MIN_ROWS, Monitor
from wmplan.monitoring.series import Series

_LABEL_NAMES = ("anomaly", "label", "fault", "changepoint", "attack")


class PreparedLog(NamedTuple):
    log: Log
    channels: list[str]
    actions: list[str]
    step: float | None
    train_rows: int
    labels: Float[np.ndarray, " n"] | None  # 1, 0, or NaN for a row without one
    warnings: list[str]

    def series(self) -> Series:
        log = self.log
        obs, commands = log.table(self.channels), log.table(self.actions)
        filled = (carried_forward(x, log.episodes) for x in (obs, commands))
        return Series(next(filled), next(filled), log.starts(self.step), ~np.isnan(obs))


def prepare(
    log: Log, train_rows: int | None, label: str, actions: str | list[str], saved: Monitor | None
) -> PreparedLog:
    """Raises any input error now, so that nothing is fitted before every log is checked."""
    labelled, notes = log.named([label]), list[str]()
    if saved:
        channels, commands, rows = log.named(saved.channels), log.named(saved.actions), train_rows or 0
        if set(labelled) & {*channels, *commands}:
            raise log.source.error("the saved monitor reads this column, so it cannot be the label.", label)
        usual, step = log.usual_step(MIN_ROWS), saved.step
        if usual and step and not 2 / 3 < usual / step < 3 / 2:
            raise log.source.error(
                f"its rows are {usual:g} s apart, and the saved monitor's were {step:g} s."
            )
    else:
        rows, commands = len(log) // 3 if train_rows is None else train_rows, log.named(actions)
        if set(labelled) & set(commands):
            raise log.source.error("the label cannot be an action too.", label)
        if rows < MIN_ROWS:
            raise log.source.error(
                f"too few rows: {rows} of its {len(log)} would be trained on, and {MIN_ROWS} are needed. "
                "Raise --train-rows, or give a longer log."
            )
    if len(log) - rows < 2:
        raise log.source.error(f"too few rows: it has {len(log)}, and --train-rows takes {rows}. Lower that.")
    if not saved:
        channels, step = _monitored_channels(log, rows, labelled, commands, notes), log.usual_step(rows)
        if (~log.starts(step)[:rows]).sum() < MIN_ROWS // 2:
            raise log.source.error("too few training rows follow another in their episode without a gap.")
    labels = _labels(log, labelled[0], rows, bool(saved), notes) if labelled else None
    if empty := sum(int(np.isnan(log.columns[name]).sum()) for name in channels + commands):
        notes.append(f"{empty:,} empty cell(s) take the last value before them, and raise no surprise.")
    warnings = log.warnings + [f"{log.source.path}: {note}" for note in notes]
    return PreparedLog(log, channels, commands, step, rows, labels, warnings)


def _monitored_channels(
    log: Log, rows: int, labelled: list[str], commands: list[str], notes: list[str]
) -> list[str]:
    """The channels to monitor, sorted by name so that the order of columns changes nothing."""
    channels = []
    for name in sorted(log.columns.keys() - set(labelled), key=folded):
        values = log.columns[name][:rows]
        values = values[~np.isnan(values)]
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
        if np.ptp(np.diff(values)) <= 1e-6 * np.abs(np.diff(values)).max():
            notes.append(
                f"{name!r} is a counter, and is not monitored. If it is the time, name it in --time."
            )
            continue
        channels.append(name)
    if not channels:
        raise log.source.error("no column of sensor values changes in the training rows.")
    if len(channels) + len(commands) > min(MAX_CHANNELS, rows // 2):
        raise log.source.error(
            f"it has {len(channels) + len(commands)} channels. The limit is {MAX_CHANNELS}, and each needs "
            "two training rows. Use --ignore, or raise --train-rows."
        )
    return channels


def _labels(log: Log, name: str, rows: int, saved: bool, notes: list[str]) -> np.ndarray:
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
    if (faulty := int((labels[:rows] == 1).sum())) and not saved:
        notes.append(f"{faulty:,} training row(s) are labelled faulty, and were learned as healthy.")
    return labels
