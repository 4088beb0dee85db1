"""Measures time, compile time, arithmetic and memory."""

import math
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import psutil
from jax.extend.core import jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr

from wmplan.core import hardware
from wmplan.launch.bench.results import PeakMemory


class Timing(NamedTuple):
    seconds: float  # the median call
    compile_seconds: float  # tracing included
    calls: int


def timed(call: Callable[[], Any], duration: float, wait: Callable[[], None] | None = None) -> Timing:
    """Repeats for about `duration` seconds. A first call that lasts longer is used, minus compile time.

    `wait` blocks until the machine is idle. The first call comes before it, and is then never used.
    """
    spans: list[tuple[float, float]] = []

    def note(event: str, start_time: float, end_time: float, **kwargs: Any) -> None:
        if event.startswith("/jax/core/compile/"):
            spans.append((start_time, end_time))

    def once() -> float:
        started = time.perf_counter()
        jax.block_until_ready(call())
        return time.perf_counter() - started

    jax.monitoring.register_event_time_span_listener(note)
    first = once()
    jax.monitoring.unregister_event_time_span_listener(note)
    compiling = covered(spans)
    times = []
    if wait:
        wait()
    elif first - compiling > 3 * duration:
        times.append(first - compiling)
    while sum(times) < duration:
        times.append(once())
    return Timing(statistics.median(times), compiling, len(times))


def covered(spans: list[tuple[float, float]]) -> float:
    """The length of the spans' union, since traces nest and threads overlap."""
    total, reached = 0.0, -math.inf
    for start, end in sorted(spans):
        total, reached = total + max(end - max(start, reached), 0), max(reached, end)
    return total


def multiply_adds(function: Callable[..., Any], *arguments: Any) -> int:
    """Counts those in the products and convolutions that the result needs. XLA's count ignores loops."""
    jaxpr = jax.make_jaxpr(function)(*arguments).jaxpr
    return _count(dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[0])


def _count(jaxpr: Any) -> int:
    total = 0
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            summed = equation.params["dimension_numbers"][0][0]
            depth = math.prod(equation.invars[0].aval.shape[axis] for axis in summed)
            total += depth * equation.outvars[0].aval.size
        elif equation.primitive.name == "conv_general_dilated":
            kernel, outputs = equation.invars[1].aval, equation.params["dimension_numbers"].rhs_spec[0]
            total += kernel.size // kernel.shape[outputs] * equation.outvars[0].aval.size
        times = equation.params["length"] if equation.primitive.name == "scan" else 1
        total += times * sum(map(_count, jaxprs_in_params(equation.params)))
    return total


def ceiling_gflops(precision: str, duration: float) -> float:
    """The speed of one large matrix product."""
    size = 8192 if hardware.on_accelerator() else 2048
    matrix, product = jax.random.normal(jax.random.key(0), (size, size), precision), jax.jit(jnp.matmul)
    fastest = min(timed(lambda: product(matrix, matrix), duration / 4).seconds for _ in range(2))
    return 2 * size**3 / fastest / 1e9


def peak_megabytes() -> PeakMemory:
    device = (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    return {"peak_memory_mb": _peak_bytes() / 1e6, "peak_device_memory_mb": device and device / 1e6}


def _peak_bytes() -> int:
    """Windows has no `resource`, and psutil gives a peak only there."""
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
