"""Makes a CPU behave like a GPU, as far as it can, in every Python process with this folder on PYTHONPATH.

- JAX reports the backend "gpu" and four devices, so wmplan takes its accelerator branch.
- `buffer_callback`, whose buffers NumPy can read on a CPU only, raises.
- An implicit copy from one device to another raises.
- Each program that wmplan compiles is first lowered for CUDA. The outcome is appended to the file that
  WMPLAN_LOWERED names, and a program that cannot be lowered raises.
"""

import json
import os
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import jax
import jax.experimental.buffer_callback

HOST_CALLBACK = "calls Python on the host, and jax.export cannot store a host callback"
_jit = jax.jit


class LoweredForCuda:
    """A compiled function that is exported for CUDA before its first call with each set of shapes."""

    def __init__(self, compiled: Any, name: str) -> None:
        self._compiled, self._name, self._seen = compiled, name, set()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._compiled, name)

    def __call__(self, *arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        shapes = structure, tuple(getattr(leaf, "shape", ()) for leaf in leaves)
        if shapes not in self._seen and not any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            self._seen.add(shapes)
            row = {"program": self._name, "not_exported": self._export(arguments)}
            with open(os.environ.get("WMPLAN_LOWERED", os.devnull), "a") as file:
                file.write(json.dumps(row) + "\n")
        return self._compiled(*arguments)

    def _export(self, arguments: tuple[Any, ...]) -> str | None:
        traced = self._compiled.trace(*arguments)
        if "_callback" in str(traced.jaxpr):
            return HOST_CALLBACK
        jax.export.export(self._compiled, platforms=["cuda"])(*arguments)
        return None


def jit(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    caller, compiled = sys._getframe(1), _jit(function, *arguments, **options)
    module = getattr(caller.f_globals.get("__spec__"), "name", "")
    return (
        LoweredForCuda(compiled, f"{module}:{caller.f_lineno}") if module.startswith("wmplan.") else compiled
    )


def cpu_only(*arguments: Any, **options: Any) -> NoReturn:
    raise RuntimeError("buffer_callback was used, and NumPy cannot read its buffers on a GPU.")


jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_transfer_guard_device_to_device", "disallow")
jax.default_backend = lambda: "gpu"
jax.experimental.buffer_callback.buffer_callback = cpu_only
jax.jit = jit

from wmplan.rollout import device  # noqa: E402

device._FEWEST_ON_ACCELERATOR = 8  # padding a batch to 256 episodes is free on a GPU only
