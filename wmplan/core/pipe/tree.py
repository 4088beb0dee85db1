"""Ends a child process together with every process that it started.

Run as a script, it is the watchdog that does so when wmplan itself is killed. The child cannot be relied
on for that, since it may be stuck in compiled code.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil

# Descendants inherit this variable, so they can be found after leaving the child's process group and tree.
MARK = "WMPLAN_CHILD"
_POLL_SECONDS = 0.2


def end_tree(child: int, mark: str) -> None:
    """`child` leads a process group, and has `mark` under MARK."""
    found: list[psutil.Process] = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == mark:
                found += [process, *process.children(recursive=True)]
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child, signal.SIGKILL)
    for process in found:
        with suppress(psutil.Error):
            process.kill()


def start_watchdog(child: int, mark: str) -> subprocess.Popen[bytes]:
    # -P keeps this folder off sys.path. A new session shields the process from terminal signals.
    return subprocess.Popen(
        [sys.executable, "-P", __file__, str(os.getpid()), str(child), mark],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _watch(parent: int, child: int, mark: str) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a scheduler may send it to every process of a job
    while os.getppid() == parent:
        time.sleep(_POLL_SECONDS)
    end_tree(child, mark)


if __name__ == "__main__":
    _watch(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
