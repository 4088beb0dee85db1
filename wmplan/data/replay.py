"""Ring buffers of rows, from which training windows are drawn."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import jax
import msgspec
import numpy as np

from wmplan.core import optional
from wmplan.core.episode import Batch, Episode, Step
from wmplan.core.spec import Field, Spec

_ELITE_QUANTILE = 0.9


def as_rows(steps: Step, actions: np.ndarray, first: np.ndarray, xp: Any = np) -> Batch:
    cost = xp.nan_to_num(steps.cost)
    return Batch(steps.obs, actions, steps.reward, cost, steps.clearance, ~steps.terminated, first)


def episode_rows(episode: Episode) -> Batch:
    return as_rows(episode.rows, episode.actions, first=np.arange(episode.length + 1) == 0)


def end_to_end(episodes: Sequence[Episode]) -> Batch:
    return Batch._make(map(np.concatenate, zip(*map(episode_rows, episodes), strict=True)))


def zero_rows(spec: Spec, *shape: int, xp: Any = np) -> Batch:
    obs = xp.zeros((*shape, spec.obs_size), spec.obs_dtype)
    action = xp.zeros((*shape, spec.actions.size), np.float32)
    scalars = (xp.zeros(shape, np.float32) for _ in range(4))
    return Batch._make([obs, action, *scalars, xp.zeros(shape, bool)])


def replay_spec(spec: Spec, model: object) -> Spec:
    """What replay holds for this model: the env's observations, or the codes of a frozen encoder."""
    encoder = optional.frozen_encoder(model)
    return msgspec.structs.replace(spec, fields=(Field((), encoder.size),), image=()) if encoder else spec


def row_bytes(spec: Spec) -> int:
    return sum(column.nbytes for column in zero_rows(spec))


class Windows(NamedTuple):
    rows: Batch  # [*n window ...]
    starts: Any = None  # [*n size] the belief before each window, if replay keeps beliefs
    places: Any = None  # the index of `rows` in the ring


class Extent(NamedTuple):
    """The part of a ring that holds rows."""

    oldest: Any  # its slot
    size: Any


def windows_at(columns: Batch, extent: Extent, starts: Any, window: int) -> Batch:
    """It takes NumPy's arrays, or traced ones."""
    order = (starts[..., None] + np.arange(window)) % extent.size
    batch = Batch._make(column[(extent.oldest + order) % len(column)] for column in columns)
    return batch._replace(first=batch.first | (order == 0))  # the oldest row follows nothing


class Ring(ABC):
    """Keeps the newest rows, and may keep a belief with each. A subclass chooses the windows."""

    def __init__(self, columns: Batch, beliefs: Any = None) -> None:
        self.columns = columns
        self._beliefs = beliefs
        self._capacity = len(columns.first)
        self.added = 0  # rows, evicted ones included
        self.size = 0

    @property
    def _oldest(self) -> int:
        return self.added - self.size

    @abstractmethod
    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], window: int) -> Windows: ...

    def add(self, rows: Batch, beliefs: Any = None) -> None:
        count = min(len(rows.first), self._capacity)
        self._grow(len(rows.first))
        self._write(self._newest(count), *jax.tree.map(lambda x: x[len(x) - count :], (rows, beliefs)))

    def _grow(self, rows: int) -> None:
        self.added += rows
        self.size = min(self.size + rows, self._capacity)

    def refresh(self, windows: Windows, beliefs: Any) -> None:
        """Replaces the beliefs at the windows' rows with those that updates found [*n window b size]."""
        for column, found in zip(jax.tree.leaves(self._beliefs), jax.tree.leaves(beliefs), strict=True):
            column[windows.places] = jax.device_get(found).swapaxes(-3, -2)

    def rows(self) -> Batch:
        return self._held(self.columns)

    def beliefs(self) -> Any:
        return self._held(self._beliefs)

    def _held(self, columns: Any) -> Any:
        """Oldest first."""
        return jax.tree.map(lambda column: np.asarray(column)[self._newest(self.size)], columns)

    def _newest(self, count: int) -> np.ndarray:
        """The slots of the last `count` rows."""
        return np.arange(self.added - count, self.added) % self._capacity

    def _write(self, slots: np.ndarray, rows: Batch, beliefs: Any) -> None:
        columns = jax.tree.leaves((self.columns, self._beliefs))
        for column, values in zip(columns, jax.tree.leaves((rows, beliefs)), strict=True):
            column[slots] = values


class Replay(Ring):
    """Episodes lie end to end, and `first` marks where a window crosses from one to the next."""

    _xp: Any = np

    def __init__(self, spec: Spec, capacity: int, elite_share: float = 0.0) -> None:
        """`elite_share` of the windows start in the tenth of episodes with the best returns."""
        super().__init__(zero_rows(spec, capacity, xp=self._xp))
        self._elite_share = elite_share
        self._elite: np.ndarray | None = None  # found when first needed after each `add`

    def _grow(self, rows: int) -> None:
        super()._grow(rows)
        self._elite = None

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], window: int) -> Windows:
        return Windows(self.sample(rng, shape, window))

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...], window: int) -> Batch:
        """Windows of shape [*shape window]. They wrap around, so every row is equally likely."""
        return self._windows(self.columns, self.extent, self.starts(rng, shape), window)

    @property
    def extent(self) -> Extent:
        return Extent(np.int32(self._oldest % self._capacity), np.int32(self.size))

    def starts(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """The first rows of windows, counted from the oldest."""
        starts = rng.integers(0, self.size, shape)
        if self._elite_share:
            is_elite = rng.random(shape) < self._elite_share
            starts = np.where(is_elite, rng.choice(self._elite_rows(), shape), starts)
        return starts

    def _elite_rows(self) -> np.ndarray:
        if self._elite is None:
            first, reward, continues = self._held(attrgetter("first", "reward", "continues")(self.columns))
            episode = np.cumsum(first)
            lengths = np.bincount(episode)[episode]
            was_cut = np.bincount(episode, continues == 0)[episode] == 0
            # An episode that was cut short counts as if it had gone on at the same rate.
            returns = np.bincount(episode, reward)[episode] * np.where(was_cut, lengths.max() / lengths, 1)
            self._elite = np.flatnonzero(returns >= np.quantile(returns, _ELITE_QUANTILE))
        return self._elite

    def _windows(self, columns: Batch, extent: Extent, starts: Any, window: int) -> Batch:
        return windows_at(columns, extent, starts, window)
