"""A ring buffer of rows from which training windows are drawn."""

from typing import Any

import msgspec
import numpy as np

from wmplan.core import optional
from wmplan.core.episode import Batch, Episode
from wmplan.core.spec import Field, Spec

_ELITE_QUANTILE = 0.9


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


def replay_spec(spec: Spec, model: object) -> Spec:
    """What replay holds for this model: the env's observations, or the codes of a frozen encoder."""
    encoder = optional.frozen_encoder(model)
    return msgspec.structs.replace(spec, fields=(Field((), encoder.size),), image=()) if encoder else spec


def row_bytes(spec: Spec) -> int:
    return sum(column.nbytes for column in Replay(spec, 1).columns)


class Replay:
    """Episodes lie end to end, and `first` marks where a window crosses from one to the next."""

    _xp: Any = np

    def __init__(self, spec: Spec, capacity: int) -> None:
        def column(*shape: int, dtype: type = np.float32) -> Any:
            return self._xp.zeros((capacity, *shape), dtype)

        obs, scalars = column(spec.obs_size, dtype=spec.obs_dtype), (column() for _ in range(4))
        self.columns = Batch._make([obs, column(spec.actions.size), *scalars, column(dtype=bool)])
        self._capacity, self._oldest, self.size = capacity, 0, 0
        self._elite: np.ndarray | None = None  # found when first needed after each `add`

    def add(self, rows: Batch) -> None:
        count = min(len(rows.first), self._capacity)
        newest = Batch._make(values[len(values) - count :] for values in rows)
        self._write(self._slots(self.size + np.arange(count)), newest)
        self._oldest = int(self._slots(max(self.size + count - self._capacity, 0)))
        self.size, self._elite = min(self.size + count, self._capacity), None

    def sample(
        self, rng: np.random.Generator, shape: tuple[int, ...], window: int, elite_share: float = 0.0
    ) -> Batch:
        """Windows of shape [*shape window]. They wrap around, so every row is equally likely.

        The exception is `elite_share` of them, which start in the tenth of episodes with the best returns.
        """
        starts = rng.integers(0, self.size, shape)
        if elite_share:
            starts = np.where(rng.random(shape) < elite_share, rng.choice(self._elite_rows(), shape), starts)
        return self._windows(self.columns, self._oldest, self.size, starts, window)

    def _elite_rows(self) -> np.ndarray:
        if self._elite is None:
            slots = self._slots(np.arange(self.size))
            episode = np.cumsum(np.asarray(self.columns.first)[slots])
            returns = np.bincount(episode, np.asarray(self.columns.reward)[slots])[episode]
            self._elite = np.flatnonzero(returns >= np.quantile(returns, _ELITE_QUANTILE))
        return self._elite

    def rows(self) -> Batch:
        """Everything held, oldest first."""
        slots = self._slots(np.arange(self.size))
        return Batch._make(np.asarray(column)[slots] for column in self.columns)

    def _write(self, slots: np.ndarray, rows: Batch) -> None:
        for column, values in zip(self.columns, rows, strict=True):
            column[slots] = values

    def _windows(self, columns: Batch, oldest: Any, size: Any, starts: Any, window: int) -> Batch:
        """Takes the buffer's state as arguments, so that it can be compiled."""
        order = (starts[..., None] + np.arange(window)) % size
        batch = Batch._make(column[(oldest + order) % self._capacity] for column in columns)
        return batch._replace(first=batch.first | (order == 0))  # the oldest row follows nothing

    def _slots(self, order: Any) -> Any:
        return (self._oldest + order) % self._capacity
