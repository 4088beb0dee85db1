"""Runs orders as processes on this machine: one for each GPU, or for each core."""

import os
import subprocess
import sys
import tempfile
from collections import deque
from pathlib import Path

import jax
import msgspec
import psutil

from wmplan.core import hardware, machine
from wmplan.launch.sweep.worker import PAUSED, Order
from wmplan.runs.folder import writing

_PROCESS_BYTES = 1.5e9  # JAX, MuJoCo and compiling, beside what a config needs
# Not `-m`, which would put the working folder first on the path, where a user's file shadows a library.
_START = [sys.executable, "-P", "-m", "wmplan.launch.sweep.worker"]


def default_jobs(needed: int, together: int) -> int:
    """`needed` is the largest order's memory in bytes."""
    if hardware.on_accelerator():  # seeds that train together spread over all devices by themselves
        places = 1 if together > 1 else jax.local_device_count()
    else:
        places = machine.cores()
    return max(1, min(places, int(psutil.virtual_memory().total // (needed + _PROCESS_BYTES))))


def gpu_shares(jobs: int, visible: list[str]) -> list[str]:
    """CUDA_VISIBLE_DEVICES for each place: its part of the GPUs, or one that it shares."""
    return [",".join(visible[place % len(visible) :: jobs]) for place in range(jobs)]


class Local:
    def __init__(self, logs: Path, jobs: int) -> None:
        self._logs, self._queue = logs, deque[Order]()
        self._running: dict[int, tuple[Order, subprocess.Popen[bytes]]] = {}  # by place
        self._environments: list[dict[str, str]] = [{}] * jobs
        if jax.default_backend() == "gpu":
            visible = os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(jax.device_count())))
            shares = gpu_shares(jobs, visible.split(","))
            # Of workers that share a GPU, the first would otherwise reserve most of its memory.
            is_shared = len(set(shares)) < jobs and machine.PREALLOCATE not in os.environ
            sparing = {machine.PREALLOCATE: "false"} if is_shared else {}
            self._environments = [{"CUDA_VISIBLE_DEVICES": share} | sparing for share in shares]

    def submit(self, orders: list[Order]) -> None:
        self._queue += orders

    def active(self) -> list[Order]:
        return [order for order, _ in self._running.values()]

    def poll(self) -> list[tuple[Order, str]]:
        """Starts what it can, and returns the orders that have ended, each with how."""
        ended = []
        for place, environment in enumerate(self._environments):
            if place in self._running and (code := self._running[place][1].poll()) is not None:
                order = self._running.pop(place)[0]
                how = f"was killed by signal {-code}" if code < 0 else f"ended with the status {code}"
                if code == PAUSED:
                    how = "was stopped by SIGTERM, with a checkpoint that the same command resumes"
                ended.append((order, f"Its process {how}. See {self._log(order)}"))
            if place not in self._running and (next_order := self._next()):
                self._running[place] = next_order, self._start(next_order, environment)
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

    def _next(self) -> Order | None:
        """A run may outlive a sweep that was killed. Its order waits for it, and so does its place."""
        if not self._queue or any(folder.in_use() for folder, _ in self._queue[0].folders()):
            return None
        return self._queue.popleft()

    def _start(self, order: Order, environment: dict[str, str]) -> subprocess.Popen[bytes]:
        path = self._log(order)
        with writing(path), tempfile.TemporaryFile() as given, path.open("ab") as log:
            given.write(msgspec.json.encode(order))
            given.seek(0)
            return subprocess.Popen(_START, stdin=given, stdout=log, stderr=log, env=os.environ | environment)

    def _log(self, order: Order) -> Path:
        return self._logs / f"{order.name}.log"
