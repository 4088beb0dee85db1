"""The machine under a run: what is recorded of it, and where compiled programs are kept."""

import os
import platform
from importlib import metadata
from typing import Any

import jax
import platformdirs
import psutil

_CACHE_BYTES = 2 * 10**9  # past this, the programs that were used longest ago are dropped
_RECORDED = {
    *("wmplan", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "scipy", "scoringrules"),
    *("mujoco", "mujoco-mjx", "gymnasium", "dm-control", "jax-cuda12-plugin", "jax-cuda13-plugin"),
}


def keep_compiled_programs() -> None:
    """Turns on JAX's persistent cache, unless the user has chosen a folder for it."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(platformdirs.user_cache_path("wmplan") / "jax"))
        jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def cores() -> int:
    """That this process may use."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1


def describe() -> dict[str, Any]:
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
