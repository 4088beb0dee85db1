"""An object whose methods are called by name, in this process or in a child with another interpreter."""

import inspect
import os
import selectors
import signal
import subprocess
import sys
import threading
import time
import uuid
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import IO, Any

from wmplan.core.errors import InputError, RunError
from wmplan.core.pipe import tree, wire

_LAST_LINES = 12  # lines of the child's output to quote when it fails
_POLL_SECONDS, _GRACE_SECONDS = 0.2, 2.0
_PIPE_BYTES = 2**20


class CallFailed(Exception):
    """The method raised an exception. The peer can still be called."""

    def __init__(self, failure: wire.Failure) -> None:
        super().__init__(f"{failure.kind}: {failure.message}")
        self.failure = failure


class Local:
    def __init__(self, served: type) -> None:
        self._served = served()
        self._own_files = (__file__, inspect.getfile(served))

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            return getattr(self._served, method)(*arguments)
        except (Exception, SystemExit) as error:
            raise CallFailed(wire.describe(error, self._own_files)) from error

    def close(self) -> None:
        pass


class Child:
    """Makes an instance of `served` in the interpreter `python`. Its file may not import wmplan.

    The messages have pipes of their own, so whatever the child prints only goes on to our stderr.
    """

    def __init__(self, served: type, python: str, timeout: float, table: str) -> None:
        """`table` is the one that holds the keys `python` and `timeout`, for messages."""
        self._timeout = timeout
        self._table = table
        self._lock = threading.Lock()
        self._output = deque[str](maxlen=_LAST_LINES)
        self._ended = ""
        (their_requests, self._requests), (self._replies, their_replies) = os.pipe(), os.pipe()
        theirs, ours = (their_requests, their_replies), (self._requests, self._replies)
        command = [os.path.expanduser(python), "-u", wire.__file__, inspect.getfile(served), served.__name__]
        mark = uuid.uuid4().hex
        try:
            self._process = subprocess.Popen(
                [*command, *map(str, theirs)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=theirs,
                env=os.environ | {tree.MARK: mark},
                start_new_session=True,  # so that it can be ended with the processes that it starts
            )
        except OSError as error:
            theirs += ours  # type: ignore[assignment]
            raise InputError(
                f"Cannot start {table}.python={python}: {error.strerror}. Name an interpreter, such as "
                "my-venv/bin/python."
            ) from None
        finally:
            for descriptor in theirs:
                os.close(descriptor)
        self._kill = partial(tree.end_tree, self._process.pid, mark)
        watchdog = tree.start_watchdog(self._process.pid, mark)
        self._stop = weakref.finalize(self, _stop, self._process, watchdog, self._kill, *ours)
        for descriptor in ours:
            os.set_blocking(descriptor, False)
            with suppress(ImportError, AttributeError, OSError):  # Linux alone can enlarge a pipe
                import fcntl

                fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._relay = threading.Thread(target=_relay, args=(self._process.stdout, self._output), daemon=True)
        self._relay.start()
        try:
            self._exchange([], "starting")
        except RunError as error:
            raise InputError(
                f"{table}.python={python} must be Python 3.8 or later, with NumPy. {error}"
            ) from None

    def call(self, method: str, *arguments: Any) -> Any:
        return self._exchange(wire.encode((method, arguments)), f"in `{method}`")

    @property
    def is_alive(self) -> bool:
        return not self._ended

    def close(self) -> None:
        self._ended = self._ended or f"The {self._table}'s process has been closed."
        self._stop()

    def _exchange(self, request: list[memoryview], doing: str) -> Any:
        with self._lock:
            if self._ended:
                raise RunError(self._ended)
            self._deadline = time.monotonic() + self._timeout
            try:
                for part in request:
                    self._write(part)
                kind, content = wire.decode(self._read)
            except (EOFError, BrokenPipeError, TimeoutError) as error:
                self._ended = self._explain(isinstance(error, TimeoutError), doing)
                raise RunError(self._ended) from None
            except BaseException:  # a half-read reply would corrupt the next one
                self._kill()
                self.close()
                raise
        if kind == "failure":
            raise CallFailed(wire.Failure(*content))
        return content

    def _write(self, data: memoryview) -> None:
        while data:
            try:
                data = data[os.write(self._requests, data) :]
            except BlockingIOError:
                self._wait(self._requests, selectors.EVENT_WRITE)

    def _read(self, count: int) -> bytearray:
        data = bytearray(count)
        rest = memoryview(data)
        while rest:
            try:
                if not (received := os.readv(self._replies, [rest])):
                    raise EOFError
                rest = rest[received:]
            except BlockingIOError:
                self._wait(self._replies, selectors.EVENT_READ)
        return data

    def _wait(self, descriptor: int, event: int) -> None:
        with selectors.PollSelector() as selector:
            selector.register(descriptor, event)
            while not selector.select(_POLL_SECONDS):
                if self._process.poll() is not None:  # a process that it forked may hold the pipe open
                    raise EOFError
                if time.monotonic() > self._deadline:
                    raise TimeoutError

    def _explain(self, is_hung: bool, doing: str) -> str:
        if is_hung:
            self._kill()
        self._stop()
        self._relay.join(_GRACE_SECONDS)
        code = self._process.returncode
        who = f"The {self._table}'s process"
        if is_hung:
            what = (
                f"gave no answer for {self._timeout:g} s while {doing}, and was stopped. If it is only slow, "
                f"raise {self._table}.timeout."
            )
        elif code < 0:
            cause = " It may have run out of memory." * (-code == signal.SIGKILL)
            what = f"died while {doing}, from signal {-code} ({signal.strsignal(-code)}).{cause}"
        else:
            what = f"exited with status {code} while {doing}."
        output = "".join(f"\n  {line.rstrip()[:300]}" for line in list(self._output))
        return f"{who} {what}" + (f" Its last output:{output}" if output else "")


def _relay(output: IO[bytes], last: deque[str]) -> None:
    with output:
        for line in iter(lambda: output.readline(4096), b""):
            last.append(line.decode(errors="replace"))
            with suppress(OSError, ValueError):  # the child must never block on a closed stderr
                sys.stderr.write(last[-1])


def _stop(
    process: subprocess.Popen[bytes],
    watchdog: subprocess.Popen[bytes],
    kill_tree: Callable[[], None],
    *descriptors: int,
) -> None:
    """The child exits when its requests end."""
    for descriptor in descriptors:
        os.close(descriptor)
    with suppress(subprocess.TimeoutExpired):
        process.wait(_GRACE_SECONDS)
    kill_tree()
    process.wait()
    watchdog.kill()
    watchdog.wait()
