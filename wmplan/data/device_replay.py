"""Replay on the accelerator. A call of updates uploads only the indices at which its windows start."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from wmplan.core.episode import Batch
from wmplan.core.spec import Spec
from wmplan.data.replay import Extent, Replay, windows_at

_BLOCK = 512  # rows in one upload; a fixed count is compiled once


def _scatter(columns: Batch, slots: jax.Array, rows: Batch) -> Batch:
    return jax.tree.map(lambda old, new: old.at[slots].set(new.astype(old.dtype), mode="drop"), columns, rows)


def appended(columns: Batch, extent: Extent, episodes: Batch, sizes: jax.Array) -> Batch:
    """Writes the first `sizes` [n] rows of each of `episodes` [n t], end to end. It can be traced."""
    capacity = len(columns.first)
    time = jnp.arange(episodes.first.shape[1])
    order = (sizes.cumsum() - sizes)[:, None] + time
    is_kept = (time < sizes[:, None]) & (order >= sizes.sum() - capacity)
    slots = (extent.oldest + extent.size + order) % capacity
    return _scatter(columns, jnp.where(is_kept, slots, capacity), episodes)


class DeviceReplay(Replay):
    """Gives the same windows as `Replay`."""

    _xp = jnp

    def __init__(self, spec: Spec, capacity: int, elite_share: float = 0.0) -> None:
        super().__init__(spec, capacity, elite_share)
        self._scatter = jax.jit(_scatter, donate_argnums=0)
        self._gather = jax.jit(windows_at, static_argnums=3)

    def take_over(self, columns: Batch, rows: int) -> None:
        """After a compiled program has `appended` so many rows."""
        self.columns = columns
        self._grow(rows)

    def _windows(self, columns: Batch, extent: Extent, starts: Any, window: int) -> Batch:
        return self._gather(columns, *jax.device_put((extent, starts)), window)

    def _write(self, slots: np.ndarray, rows: Batch, beliefs: None) -> None:
        for start in range(0, len(slots), _BLOCK):
            order = start + np.arange(_BLOCK)
            held = np.minimum(order, len(slots) - 1)
            targets = np.where(order < len(slots), slots[held], self._capacity)  # out of range is dropped
            block = Batch._make(column[held] for column in rows)
            self.columns = self._scatter(self.columns, *jax.device_put((targets, block)))
