"""Replay for envs that step together. It keeps each row's belief, and serves the newest rows first."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from wmplan.core.episode import Batch
from wmplan.core.spec import Spec
from wmplan.data.replay import Replay


class Places(NamedTuple):
    """Where windows lie. The first step is the row before the window, whose belief it starts from."""

    steps: Int[np.ndarray, "*n 1+window"]
    env: Int[np.ndarray, "*n 1"]


class StreamReplay:
    """A ring over time with a stream of rows for each env, so that every column is [time envs ...]."""

    def __init__(self, spec: Spec, capacity: int, window: int, envs: int, beliefs: Any = None) -> None:
        """`beliefs` shows the shapes [envs size] of those to keep, or is None."""
        self._span, self._envs = window + 1, envs
        self._length = length = max(capacity // envs, self._span + window)
        flat = Replay(spec, length * envs).columns
        self._columns = Batch._make(column.reshape(length, envs, *column.shape[1:]) for column in flat)
        self._beliefs = jax.tree.map(lambda x: np.zeros((length, *x.shape), x.dtype), beliefs)
        self.steps = 0  # rows of each env, those that were dropped included
        self.served = 0  # windows of new rows that have had their turn
        self._dropped = 0  # steps that a smaller ring had let go of before `restore`

    @property
    def _oldest(self) -> int:
        return max(self.steps - self._length, self._dropped)

    @property
    def windows(self) -> int:
        return self._envs * max(self.steps - self._oldest - self._span + 1, 0)

    @property
    def is_full(self) -> bool:
        return self.steps >= self._length

    def add(self, rows: Batch, beliefs: Any) -> None:
        """One row [envs ...] of each env."""
        self._write(np.array(self.steps), rows, beliefs)
        self.steps += 1

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Places:
        """First the windows of new rows, each once and without overlap. The rest are drawn uniformly."""
        envs, span = self._envs, self._span
        start, env = np.divmod(rng.integers(0, self.windows, np.prod(shape)), envs)
        start += self._oldest
        self.served = max(self.served, envs * -(-self._oldest // span))  # those before are no longer held
        new = np.arange(self.served, envs * (self.steps // span))[: len(start)]
        start[: len(new)], env[: len(new)] = new // envs * span, new % envs
        self.served += len(new)
        return Places(start.reshape(*shape, 1) + np.arange(span), env.reshape(*shape, 1))

    def read(self, places: Places) -> tuple[Any, Batch]:
        """The beliefs [*n size] that the windows start from, and their rows [*n window ...]."""
        slots = places.steps % self._length
        starts = jax.tree.map(lambda column: column[slots[..., 0], places.env[..., 0]], self._beliefs)
        return starts, Batch._make(column[slots[..., 1:], places.env] for column in self._columns)

    def refresh(self, places: Places, beliefs: Any) -> None:
        """Replaces the beliefs at the windows' rows with those that updates found [*n window b size]."""
        for column, found in zip(jax.tree.leaves(self._beliefs), jax.tree.leaves(beliefs), strict=True):
            column[places.steps[..., 1:] % self._length, places.env] = found.swapaxes(-3, -2)

    def rows(self) -> Batch:
        """Everything held, as `Replay.rows` gives it: one env's stream after another."""
        rows = Batch._make(column[self._held()].swapaxes(0, 1) for column in self._columns)
        rows.first[:, :1] = True  # no window reads this of the oldest row
        return Batch._make(column.reshape(-1, *column.shape[2:]) for column in rows)

    def beliefs(self) -> Any:
        """Those held [time envs size], oldest first."""
        return jax.tree.map(lambda column: column[self._held()], self._beliefs)

    def restore(self, rows: Batch, beliefs: Any, steps: int, served: int) -> None:
        """From `rows()`, `beliefs()` and the two counts."""
        by_time = Batch._make(x.reshape(self._envs, -1, *x.shape[1:]).swapaxes(0, 1) for x in rows)
        self.steps, self.served, self._dropped = steps, served, steps - len(by_time.first)
        self._write(np.arange(self._dropped, steps), by_time, beliefs)

    def _held(self) -> np.ndarray:
        return np.arange(self._oldest, self.steps) % self._length

    def _write(self, steps: np.ndarray, rows: Batch, beliefs: Any) -> None:
        kept, new = (jax.tree.leaves(pair) for pair in ((self._columns, self._beliefs), (rows, beliefs)))
        for column, values in zip(kept, new, strict=True):
            column[steps % self._length] = values
