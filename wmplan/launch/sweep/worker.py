"""The process that a launcher starts: one run, or several seeds of one config."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from wmplan.config.schema import Config
from wmplan.core import machine
from wmplan.core.errors import InputError, RunError
from wmplan.experiment.job import Paused
from wmplan.experiment.run import run_together
from wmplan.launch.sweep import status
from wmplan.runs.folder import RunFolder

PAUSED = 128 + signal.SIGTERM  # the exit status of a process that saved its runs and stopped


class Assignment(msgspec.Struct, frozen=True):
    """The runs of one process. It is passed as JSON, never on a command line."""

    runs: dict[str, Config]  # by folder
    import_path: list[str]  # the parent's sys.path, so that module:object resolves as it does there

    @property
    def name(self) -> str:
        return RunFolder(next(iter(self.runs))).path.name

    def folders(self) -> Iterator[tuple[RunFolder, Config]]:
        return ((RunFolder(path), config) for path, config in self.runs.items())


def work(assignment: Assignment, pause: threading.Event) -> bool:
    """Returns whether a run was paused. A failure is recorded in the run's folder."""
    sys.path += [entry for entry in assignment.import_path if entry not in sys.path]
    runs = [(config, folder) for folder, config in assignment.folders() if not status.is_done(folder, config)]
    paused = False
    try:
        for folder, error in run_together(runs, pause) if runs else ():
            if isinstance(error, Paused):
                paused = True
                print(f"Stopped by a signal, with a checkpoint. {error}", file=sys.stderr, flush=True)
            elif error:
                _fail(folder, error)
    except Exception as error:
        for _, folder in runs:
            _fail(folder, error)
    return paused


def _fail(folder: RunFolder, error: BaseException) -> None:
    expected = isinstance(error, InputError | RunError)
    with suppress(OSError):  # on a full disk, the log cannot be written either
        if expected and not error.__cause__:
            print(f"Error: {error}", file=sys.stderr, flush=True)
        else:
            traceback.print_exception(error)
    # The other seeds go on, and the sweep sees that this one did not end.
    with suppress(InputError, RunError):
        status.record_error(folder, str(error) if expected else f"{type(error).__name__}: {error}")


def main() -> None:
    signal.signal(signal.SIGINT, lambda *_: os._exit(130))  # as safe as a kill, and as quick
    assignment, pause = msgspec.json.decode(sys.stdin.buffer.read(), type=Assignment), threading.Event()
    with machine.on_sigterm(pause.set):
        sys.exit(PAUSED if work(assignment, pause) else 0)


if __name__ == "__main__":
    main()
