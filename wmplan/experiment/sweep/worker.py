"""The process that a launcher starts: one run, or several seeds of one config."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator

import msgspec

from wmplan.core.errors import InputError, RunError
from wmplan.experiment.config import Config
from wmplan.experiment.job import Paused
from wmplan.experiment.run import run_together
from wmplan.experiment.sweep import status
from wmplan.runs.folder import RunFolder


class Order(msgspec.Struct, frozen=True):
    """What one process is to do. It travels as JSON, and never through a command line."""

    runs: dict[str, Config]  # by folder
    import_path: list[str]  # the sweep's, so that module:object finds the same things

    @property
    def name(self) -> str:
        return RunFolder(next(iter(self.runs))).path.name

    def folders(self) -> Iterator[tuple[RunFolder, Config]]:
        return ((RunFolder(path), config) for path, config in self.runs.items())


def work(order: Order, pause: threading.Event) -> None:
    """A failure is left in the run's folder."""
    sys.path += [entry for entry in order.import_path if entry not in sys.path]
    runs = [(config, folder) for folder, config in order.folders() if not status.is_done(folder, config)]
    try:
        for folder, error in run_together(runs, pause) if runs else ():
            if error and not isinstance(error, Paused):
                _fail(folder, error)
    except Exception as error:
        for _, folder in runs:
            _fail(folder, error)


def _fail(folder: RunFolder, error: BaseException) -> None:
    traceback.print_exception(error)
    expected = isinstance(error, InputError | RunError)
    status.record_error(folder, str(error) if expected else f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    signal.signal(signal.SIGINT, lambda *_: os._exit(130))  # as safe as a kill, and as quick
    work(msgspec.json.decode(sys.stdin.buffer.read(), type=Order), threading.Event())
