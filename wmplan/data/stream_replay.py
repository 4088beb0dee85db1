"""Replay for envs that step together. It keeps each row's belief, and serves the newest rows first."""

import math
from typing import Any

import jax
import numpy as np

from wmplan.core.episode import Batch
from wmplan.core.spec import Spec
from wmplan.data.replay import Ring, Windows, zero_rows


class StreamReplay(Ring):
    """A stream of rows for each env: every column is [time envs ...], and the counts are of time steps."""

    def __init__(self, spec: Spec, length: int, envs: int, beliefs: Any = None) -> None:
        """`beliefs` shows the shapes [envs size] of those to keep, or is None."""
        kept = jax.tree.map(lambda x: np.zeros((length, *x.shape), x.dtype), beliefs)
        super().__init__(zero_rows(spec, length, envs), kept)
        self._envs = envs
        self.served = 0  # windows of new rows that have had their turn

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], window: int) -> Windows:
        """First the windows of new rows, each once and without overlap. The rest are drawn uniformly."""
        envs = self._envs
        span = 1 + window  # with the row before the window, whose belief it starts from
        start, env = np.divmod(rng.integers(0, envs * (self.size - window), shape), envs)
        start += self._oldest
        self.served = max(self.served, envs * math.ceil(self._oldest / span))  # skips evicted windows
        new = np.arange(self.served, envs * (self.added // span))[: start.size]
        start.flat[: len(new)] = new // envs * span
        env.flat[: len(new)] = new % envs
        self.served += len(new)

        places = (start[..., None] + np.arange(1, span)) % self._capacity, env[..., None]
        starts = jax.tree.map(lambda column: column[start % self._capacity, env], self._beliefs)
        return Windows(Batch._make(column[places] for column in self.columns), starts, places)

    def rows(self) -> Batch:
        """As `Replay` has them: one env's stream after another."""
        rows = Batch._make(column.swapaxes(0, 1) for column in super().rows())
        rows.first[:, :1] = True  # no window reads this of the oldest row
        return Batch._make(column.reshape(-1, *column.shape[2:]) for column in rows)

    def restore(self, rows: Batch, beliefs: Any, added: int, served: int) -> None:
        """From `rows()`, `beliefs()` and the two counts."""
        by_time = Batch._make(x.reshape(self._envs, -1, *x.shape[1:]).swapaxes(0, 1) for x in rows)
        self.added = added - len(by_time.first)  # rows that were evicted before the checkpoint
        self.served = served
        self.add(by_time, beliefs)
