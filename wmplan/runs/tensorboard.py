"""Writes the rows of metrics.jsonl as TensorBoard scalars."""

import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from wmplan.core.extras import require_extra
from wmplan.runs import ledger
from wmplan.runs.folder import RunFolder, writing

_EVENTS = "events.out.tfevents.*"


def require_writer() -> None:
    require_extra("tensorboard", "log.tensorboard", "tensorboardX")


class Board:
    def __init__(self, folder: Path, rows: Sequence[Mapping[str, Any]]) -> None:
        """Starts afresh from `rows`, so that a resumed run shows no step twice."""
        # SummaryWriter writes from a thread, where a full disk would print a traceback and stop nothing.
        from tensorboardX.event_file_writer import EventsWriter

        board = RunFolder(folder).created()
        board.delete(*board.written(_EVENTS))
        self._folder = folder
        suffix = f".{uuid.uuid4().hex[:8]}"  # the rest of the name is the host and the second
        with writing(folder):
            self._writer = EventsWriter(str(folder.absolute() / "events"), suffix)
            self._writer.flush()
            (events,) = folder.glob(_EVENTS + suffix)
            ledger.record(events, events, grows=True)
        for row in rows:
            self.add(row)

    def add(self, row: Mapping[str, Any]) -> None:
        from tensorboardX.proto.event_pb2 import Event
        from tensorboardX.summary import scalar

        step = row["env_steps"] or row["updates"]
        with writing(self._folder):
            for tag, value in _scalars(row):
                self._writer.write_event(Event(wall_time=time.time(), step=step, summary=scalar(tag, value)))
            self._writer.flush()

    def close(self) -> None:
        with writing(self._folder):
            self._writer.close()


def _scalars(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    """An interval gives its mean, and a curve over horizons its last point."""
    for key, value in table.items():
        if isinstance(value, dict) and "mean" not in value:
            yield from _scalars(value, f"{prefix}{key}/")
            continue
        value = value["mean"] if isinstance(value, dict) else value
        value = value[-1] if isinstance(value, list) and value else value
        if isinstance(value, int | float):
            yield prefix + key, float(value)
