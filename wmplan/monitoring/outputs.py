"""The results for one log: its alarms, a CSV of its rows, and traces for the report."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import csv

from wmplan.monitoring.alarms import Alarms
from wmplan.monitoring.fitted import Monitor, Watched
from wmplan.monitoring.results import AlarmEvent, LogResult, Trace
from wmplan.monitoring.rows import PreparedLog
from wmplan.monitoring.scores import Scored, label_scores
from wmplan.runs.folder import as_cell

MAX_ALARMS_LISTED = 200
_POINTS = 400  # of a trace
_CHANNELS_DRAWN = 8


def _stamps(log: PreparedLog, rows: Any) -> Any:
    stamps = log.log.stamps
    return None if stamps is None else stamps[log.train_rows :][rows]


def _spans(flags: np.ndarray) -> np.ndarray:
    """[n 2] the start of each run of true rows, and the row after it."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def _event(log: PreparedLog, alarms: Alarms, start: int, stop: int) -> AlarmEvent:
    held = alarms.channels[start:stop].sum(0)
    stamp = _stamps(log, start)
    return {
        "row": int(log.log.rows[log.train_rows + start]),
        "time": str(pd.Timestamp(stamp)) if isinstance(stamp, np.datetime64) else stamp and float(stamp),
        "rows": stop - start,
        "peak": float(alarms.score[start:stop].max()),
        "channels": [log.channels[i] for i in np.argsort(-held, kind="stable") if held[i]],
    }


def log_result(monitor: Monitor, log: PreparedLog, name: str, alarms: Alarms, scored: Scored) -> LogResult:
    spans = _spans(alarms.on).tolist()
    return {
        "file": str(log.log.source.path),
        "csv": name,
        "channels": log.channels,
        "train_rows": log.train_rows,
        "rows": len(alarms.on),
        "alarm_count": len(spans),
        "alarms": [_event(log, alarms, *span) for span in spans[:MAX_ALARMS_LISTED]],
        **label_scores([scored.detectors]),
        "fidelity": scored.fidelity,
        "predictors": monitor.describe(),
    }


def rms_surprise(surprise: np.ndarray) -> np.ndarray:
    return np.sqrt((surprise**2).mean(-1))


def _coarsest(stamps: np.ndarray | None) -> np.ndarray | None:
    """Dates in the unit that needs the fewest digits."""
    units = ("s", "ms", "us") if stamps is not None and stamps.dtype.kind == "M" else ()
    casts = (np.asarray(stamps, f"datetime64[{unit}]") for unit in units)
    return next((cast for cast in casts if (cast == stamps).all()), stamps)


def _channels_in_alarm(alarms: Alarms, channels: list[str]) -> pyarrow.Array:
    """A cell for each row. The names are joined once for each distinct set of channels."""
    names = np.array(channels)
    sets, which = np.unique(np.packbits(alarms.channels[alarms.on], 1), axis=0, return_inverse=True)
    cells = [as_cell("; ".join(names[np.unpackbits(bits, count=len(names)) > 0])) for bits in sets]
    index = np.zeros(len(alarms.on), int)
    index[alarms.on] = which
    return pyarrow.array(cells, pyarrow.string()).take(pyarrow.array(index, mask=~alarms.on))


def write_rows(partial: Path, log: PreparedLog, watched: Watched, with_no_model: bool) -> None:
    _, surprise, alarms = watched
    own = watched.own
    start = log.train_rows
    stamps = _coarsest(_stamps(log, slice(None)))
    empty = pyarrow.nulls(len(surprise))
    columns = {
        "row": log.log.rows[start:],
        "time": empty if stamps is None else stamps,
        "label": empty if log.labels is None else pyarrow.array(log.labels[start:], from_pandas=True),
        "alarm": own.on.astype(np.int8),
        "score": own.score,
        "surprise": rms_surprise(surprise),
        "channels": _channels_in_alarm(own, log.channels),
    }
    for name in ["no_model"] * with_no_model + ["autoregression", "hotelling_t2"]:
        columns[f"{name}_score"] = np.float32(alarms[name].score)
        columns[f"{name}_alarm"] = alarms[name].on.astype(np.int8)
    columns |= {f"surprise: {name}": z for name, z in zip(log.channels, surprise.T, strict=True)}
    with partial.open("wb") as file:
        file.write(pd.DataFrame(columns=list(columns)).to_csv(index=False, lineterminator="\n").encode())
        csv.write_csv(pyarrow.table(columns), file, csv.WriteOptions(include_header=False))


def trace(log: PreparedLog, watched: Watched) -> Trace:
    """Keeps the minimum and maximum of each block of rows, so that no spike is lost."""
    starts = np.arange(0, len(log.log), -(-len(log.log) // _POINTS))

    def downsampled(values: np.ndarray) -> list[list[float | None]]:
        whole = np.r_[np.full(len(log.log) - len(values), np.nan), values]
        ends = (extreme.reduceat(whole, starts) for extreme in (np.fmin, np.fmax))
        return [[None if np.isnan(x) else float(f"{x:.7g}") for x in end] for end in ends]

    shown = np.sort(np.argsort(-watched.own.channels.sum(0), kind="stable")[:_CHANNELS_DRAWN])
    return {
        "file": str(log.log.source.path),
        "rows": starts.tolist(),
        "train_rows": log.train_rows,
        "signals": {log.channels[i]: downsampled(log.log.columns[log.channels[i]]) for i in shown},
        "surprise": downsampled(rms_surprise(watched.surprise))[1],
        "score": downsampled(watched.own.score)[1],
        "alarm": downsampled(watched.own.on)[1],
        "label": None if log.labels is None else downsampled(log.labels)[1],
    }
