"""Each case runs in a fresh process, so that it finds nothing compiled and its peak memory is its own."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from queue import Empty, Queue

from wmplan.core.errors import RunError
from wmplan.launch.bench.results import Measurement

OVERLAP, NO_CEILING = "--overlap", "--no-ceiling"
_READY = "wmplan bench: compiled"
_COLD = {"JAX_ENABLE_COMPILATION_CACHE": "false"}
# The first process to start would otherwise reserve most of the GPU's memory.
_SHARING = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}

Results = dict[str, Measurement]  # by case


def in_sequence(names: list[str], precision: str, quick: bool, advance: Callable[[], None]) -> Results:
    results = {}
    for name in names:
        command = _command(name, precision, quick)
        ended = subprocess.run(command, capture_output=True, text=True, env=os.environ | _COLD)
        if ended.returncode:
            raise _failure(name, ended.returncode, ended.stderr)
        results[name] = json.loads(ended.stdout.splitlines()[-1])
        advance()
    return results


def overlapped(names: list[str], precision: str, quick: bool, advance: Callable[[], None]) -> Results:
    """All compile at once. Once all have, each is timed and exits while the others wait."""
    results, events = {}, Queue[tuple[str, bool]]()
    with ExitStack() as stack:
        children = {}
        for name in names:
            # The last case measures the ceiling, since the others have freed their memory by then.
            flags = [OVERLAP] if name == names[-1] else [OVERLAP, NO_CEILING]
            child = _Child(name, _command(name, precision, quick) + flags, events)
            children[name] = stack.enter_context(closing(child))
        for _ in names:
            name, ended = _next(events)
            if ended:
                raise children[name].failure()
        for name, child in children.items():
            child.start_timing()
            if (first_to_end := _next(events)[0]) != name:
                raise children[first_to_end].failure()
            results[name] = child.result()
            advance()
    return results


def wait_for_turn() -> None:
    """The child's side of `overlapped`."""
    print(f"\n{_READY}", flush=True)  # a library may have left a line unfinished
    if not sys.stdin.readline():
        sys.exit("The parent process has ended.")


class _Child:
    """Puts its name in `events` when it has compiled and when it has ended, with whether it has ended."""

    def __init__(self, name: str, command: list[str], events: Queue[tuple[str, bool]]) -> None:
        self._name, self._events, self._last_line = name, events, b""
        # A pipe that nobody reads would fill up and block the child.
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        pipe, environment = subprocess.PIPE, os.environ | _COLD | _SHARING
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=self._errors, env=environment
        )
        # Windows cannot select on pipes, so each has a thread.
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        for line in self._process.stdout or ():
            self._last_line = line
            if line.strip() == _READY.encode():
                self._events.put((self._name, False))
        self._process.wait()
        self._events.put((self._name, True))

    def start_timing(self) -> None:
        assert self._process.stdin
        with suppress(OSError):  # if it has just died, its reader says so
            os.write(self._process.stdin.fileno(), b"\n")

    def result(self) -> Measurement:
        if self._process.returncode:
            raise self.failure()
        return json.loads(self._last_line)

    def failure(self) -> RunError:
        self._errors.seek(0)
        return _failure(self._name, self._process.returncode, self._errors.read().decode(errors="replace"))

    def close(self) -> None:
        with self._errors, self._process:
            self._process.kill()
            self._reader.join()


def _next(events: Queue[tuple[str, bool]]) -> tuple[str, bool]:
    while True:
        with suppress(Empty):  # on Windows, Ctrl-C cannot interrupt a wait that has no timeout
            return events.get(timeout=1)


def _command(name: str, precision: str, quick: bool) -> list[str]:
    return [sys.executable, "-P", "-m", "wmplan.launch.bench.cases", name, precision, str(int(quick))]


def _failure(name: str, status: int, stderr: str) -> RunError:
    cause = stderr.strip().rpartition("\n")[2]
    return RunError(f"The case {name!r} ended with the status {status}. {cause}")
