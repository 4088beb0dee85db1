"""Whether JAX runs on an accelerator. Every choice between a CPU and an accelerator code path asks here."""

import jax


def on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def device_bytes() -> int | None:
    """The memory of one accelerator; None on a CPU."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
