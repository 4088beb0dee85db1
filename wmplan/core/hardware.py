"""The one question that choices between a CPU's way and an accelerator's way depend on."""

import jax


def on_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def device_bytes() -> int | None:
    """What one accelerator can hold; None on a CPU."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
