"""Runs assignments as processes on this machine: one for each GPU, or for each core."""

import os
import subprocess
import sys
import tempfile
from collections import deque
from itertools import chain, count
from pathlib import Path

import jax
import msgspec
import psutil

from wmplan.core import hardware, machine
from wmplan.launch.sweep.worker import PAUSED, Assignment
from wmplan.runs.folder import replacing, writing
from wmplan.runs.ledger import Owner, owner

_PROCESS_BYTES = 1.5e9  # JAX, MuJoCo and compiling, beside what a config needs
# -P keeps the working folder off the path, where a user's file could shadow a library.
_START = [sys.executable, "-P", "-m", "wmplan.launch.sweep.worker"]


def default_jobs(needed: int, together: int) -> int:
    """`needed` is the largest assignment's memory in bytes."""
    if hardware.on_accelerator():  # seeds that train together spread over all devices by themselves
        slots = 1 if together > 1 else jax.local_device_count()
    else:
        slots = machine.cores()
    return max(1, min(slots, int(psutil.virtual_memory().total // (needed + _PROCESS_BYTES))))


def gpu_shares(jobs: int, visible: list[str]) -> list[str]:
    """CUDA_VISIBLE_DEVICES for each slot: its part of the GPUs, or one that it shares."""
    return [",".join(visible[slot % len(visible) :: jobs]) for slot in range(jobs)]


class Local:
    def __init__(self, logs: Path, jobs: int) -> None:
        self._logs, self._queue = logs, deque[Assignment]()
        self._running: dict[int, tuple[Assignment, subprocess.Popen[bytes]]] = {}  # by slot
        self._environments: list[dict[str, str]] = [{}] * jobs
        if jax.default_backend() == "gpu":
            visible = os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(jax.device_count())))
            shares = gpu_shares(jobs, visible.split(","))
            # Of workers that share a GPU, the first would otherwise reserve most of its memory.
            is_shared = len(set(shares)) < jobs and machine.PREALLOCATE not in os.environ
            no_preallocation = {machine.PREALLOCATE: "false"} if is_shared else {}
            self._environments = [{"CUDA_VISIBLE_DEVICES": share} | no_preallocation for share in shares]

    def submit(self, assignments: list[Assignment]) -> None:
        self._queue += assignments

    def active(self) -> list[Assignment]:
        return [assignment for assignment, _ in self._running.values()]

    def poll(self) -> list[tuple[Assignment, str]]:
        """Fills the free slots, and returns the assignments that have ended, each with how it ended."""
        ended = []
        for slot, environment in enumerate(self._environments):
            if slot in self._running and (code := self._running[slot][1].poll()) is not None:
                assignment = self._running.pop(slot)[0]
                how = f"was killed by signal {-code}" if code < 0 else f"ended with the status {code}"
                if code == PAUSED:
                    how = "was stopped by SIGTERM, with a checkpoint that the same command resumes"
                ended.append((assignment, f"Its process {how}. See {self._log(assignment)}"))
            if slot not in self._running and (following := self._next()):
                self._running[slot] = following, self._start(following, environment)
        return ended

    def pause(self) -> None:
        """Waits while each worker ends its round and saves a checkpoint."""
        for _, process in self._running.values():
            process.terminate()
        for _, process in self._running.values():
            process.wait()

    def close(self) -> None:
        for _, process in self._running.values():
            process.kill()
            process.wait()

    def _next(self) -> Assignment | None:
        """A run may outlive a sweep that was killed. Its assignment waits for it, and so does its slot."""
        if not self._queue or any(folder.in_use() for folder, _ in self._queue[0].folders()):
            return None
        return self._queue.popleft()

    def _start(self, assignment: Assignment, environment: dict[str, str]) -> subprocess.Popen[bytes]:
        path = self._log(assignment)
        if not path.exists():
            with replacing(path, grows=True) as partial:
                partial.write_text(f"wmplan: the output of {assignment.name}\n", encoding="utf-8")
        with writing(path), tempfile.TemporaryFile() as given, path.open("ab") as log:
            given.write(msgspec.json.encode(assignment))
            given.seek(0)
            return subprocess.Popen(_START, stdin=given, stdout=log, stderr=log, env=os.environ | environment)

    def _log(self, assignment: Assignment) -> Path:
        """Takes a number if the plain name is that of a file which is not known to be wmplan's."""
        suffixes = chain([""], (f".{number}" for number in count(2)))
        paths = (self._logs / f"{assignment.name}{suffix}.log" for suffix in suffixes)
        return next(path for path in paths if owner(path) in (Owner.NOBODY, Owner.WMPLAN))
