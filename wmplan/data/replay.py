"""A ring of rows from which training windows are drawn."""

from typing import Any

import numpy as np

from wmplan.core.episode import Batch, Episode
from wmplan.core.spec import Spec


def episode_rows(episode: Episode) -> Batch:
    rows = episode.rows
    return Batch(
        obs=rows.obs,
        action=episode.actions,
        reward=rows.reward,
        cost=np.nan_to_num(rows.cost),
        clearance=rows.clearance,
        continues=~rows.terminated,
        first=np.arange(episode.length + 1) == 0,
    )


def row_bytes(spec: Spec) -> int:
    return sum(column.nbytes for column in Replay(spec, 1).columns)


class Replay:
    """Episodes lie end to end, and a window that joins two shows the mark in `first`."""

    def __init__(self, spec: Spec, capacity: int) -> None:
        def column(*shape: int) -> np.ndarray:
            return np.zeros((capacity, *shape), np.float32)

        scalars = (column() for _ in range(4))
        obs: np.ndarray = np.zeros((capacity, spec.obs_size), spec.obs_dtype)
        self.columns = Batch._make([obs, column(spec.actions.size), *scalars, np.zeros(capacity, bool)])
        self._capacity, self._oldest, self.size = capacity, 0, 0

    def add(self, rows: Batch) -> None:
        count = min(len(rows.first), self._capacity)
        slots = self._slots(self.size + np.arange(count))
        for column, values in zip(self.columns, rows, strict=True):
            column[slots] = values[len(values) - count :]
        self._oldest = int(self._slots(max(self.size + count - self._capacity, 0)))
        self.size = min(self.size + count, self._capacity)

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...], window: int) -> Batch:
        """Windows of shape [*shape window]. Any row can stand at any place, so the newest is seen too."""
        order = (rng.integers(0, self.size, shape)[..., None] + np.arange(window)) % self.size
        batch = self._take(order)
        return batch._replace(first=batch.first | (order == 0))  # the oldest row follows nothing

    def rows(self) -> Batch:
        """Everything held, oldest first."""
        return self._take(np.arange(self.size))

    def _take(self, order: np.ndarray) -> Batch:
        slots = self._slots(order)
        return Batch._make(column[slots] for column in self.columns)

    def _slots(self, order: Any) -> Any:
        return (self._oldest + order) % self._capacity
