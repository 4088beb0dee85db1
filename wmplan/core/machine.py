"""The machine under a run: what is recorded of it, its GPU memory, its signals and its compiled programs."""

import os
import platform
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from types import FrameType
from typing import TypedDict

import filelock
import jax
import platformdirs
import psutil

PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
_CACHE_BYTES = 2 * 10**9  # past this, the programs that were used longest ago are dropped
_RECORDED = {
    *("wmplan", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "scipy", "scoringrules"),
    *("mujoco", "mujoco-mjx", "gymnasium", "dm-control", "playground"),
    *("jax-cuda12-plugin", "jax-cuda13-plugin"),
}


def configure_jax(trains: bool = False) -> None:
    """Every command calls this before JAX starts. Only one that `trains` may reserve GPU memory."""
    if not trains:
        share_gpu()
    platforms = jax.config.values["jax_platforms"]
    if platforms and "cpu" not in platforms.split(","):  # a call to C MuJoCo goes through JAX's CPU device
        jax.config.update("jax_platforms", f"{platforms},cpu")
    _keep_compiled_programs()


def share_gpu() -> None:
    """JAX will take GPU memory as it needs it, and not 75% at its start, unless the user has chosen.

    That leaves room for PyTorch, in this process or in a child.
    """
    os.environ.setdefault(PREALLOCATE, "false")


def _keep_compiled_programs() -> None:
    """Turns on JAX's persistent cache, unless the user has chosen a folder for it."""
    # A cache on a full or read-only disk costs only time, and JAX would warn once for every program.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache entry")
    if not jax.config.values["jax_compilation_cache_dir"]:
        folder = platformdirs.user_cache_path("wmplan") / "jax"
        _drop_incomplete_entries(folder)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def _drop_incomplete_entries(cache: Path) -> None:
    """A full disk leaves an entry without its time stamp, after which JAX can add nothing to the cache."""
    with suppress(OSError), filelock.FileLock(cache / ".lockfile", timeout=1):
        for entry in cache.glob("*-cache"):
            if not entry.with_name(entry.name.removesuffix("-cache") + "-atime").exists():
                entry.unlink()


@contextmanager
def without_preallocation() -> Iterator[None]:
    """If JAX starts in here, it reserves no GPU memory. That is for a process whose workers need the GPU.

    JAX reads the variable once, at its start. Start the workers outside, so that they get the user's value.
    """
    before = os.environ.get(PREALLOCATE)
    os.environ[PREALLOCATE] = "false"
    try:
        yield
    finally:
        if before is None:
            del os.environ[PREALLOCATE]
        else:
            os.environ[PREALLOCATE] = before


@contextmanager
def on_sigterm(action: Callable[[], None]) -> Iterator[None]:
    """Calls `action`, and then any handler that was set before. Only the main thread can catch a signal."""
    before = signal.getsignal(signal.SIGTERM)
    if threading.current_thread() is not threading.main_thread() or before in (None, signal.SIG_IGN):
        yield
        return

    def handle(number: int, frame: FrameType | None) -> None:
        action()
        if callable(before):
            before(number, frame)

    signal.signal(signal.SIGTERM, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def cores() -> int:
    """How many cores this process may use."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1


class Device(TypedDict):
    platform: str
    kind: str
    count: int


class Machine(TypedDict):
    python: str
    system: str
    packages: dict[str, str]  # versions by name
    device: Device
    cores: int


def describe() -> Machine:
    """It names no host, user or path, since run folders get published."""
    devices = jax.local_devices()
    return {
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "packages": {
            name: found.version for name in sorted(_RECORDED) for found in metadata.distributions(name=name)
        },
        "device": {"platform": devices[0].platform, "kind": devices[0].device_kind, "count": len(devices)},
        "cores": cores(),
    }
