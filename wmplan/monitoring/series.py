"""Rows of a sensor log, as a monitor's input."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from msgspec import Meta, Struct
from scipy import fft
from scipy.signal import lfilter

MAX_CHANNELS = 256
_MAX_Z = 1e6  # standard deviations; clipping there keeps an outlier finite in float32


class Columns(Struct):
    channels: Annotated[list[str], Meta(min_length=1, max_length=MAX_CHANNELS)]
    actions: Annotated[list[str], Meta(max_length=MAX_CHANNELS)]
    step: Annotated[float, Meta(gt=0)] | None  # the median time step, in seconds


class Series(NamedTuple):
    obs: Float[np.ndarray, "n c"]  # an empty cell holds the last value
    commands: Float[np.ndarray, "n a"]  # known inputs, such as a set point; row t's is known at row t
    first: Bool[np.ndarray, " n"]  # true for a row with no predecessor, which starts a contiguous segment
    known: Bool[np.ndarray, "n c"]  # false for an empty cell
    clock: Float[np.ndarray, " n"]  # seconds since the times' own origin, or else the row's place in the log

    def part(self, start: int, stop: int | None = None) -> "Series":
        """Its first row starts a segment, so that no window reaches across the cut."""
        rows = self.at(slice(start, stop))
        return rows._replace(first=np.r_[True, rows.first[1:]])

    def at(self, index: slice | np.ndarray) -> "Series":
        return Series._make(column[index] for column in self)

    @property
    def scored(self) -> Bool[np.ndarray, "n c"]:
        """Where both a value and the one before it were measured."""
        return self.known & np.roll(self.known, 1, 0) & ~self.first[:, None]

    def standardised(self, mean: Float[np.ndarray, " c+a"], std: Float[np.ndarray, " c+a"]) -> "Series":
        """A cell that is empty before its channel's first value takes the mean."""
        both = np.empty((len(self.first), len(mean)), np.float32)
        for i, column in enumerate((*self.obs.T, *self.commands.T)):
            both[:, i] = np.nan_to_num((column - mean[i]) / std[i]).clip(-_MAX_Z, _MAX_Z)
        obs, commands = np.hsplit(both, [self.obs.shape[1]])
        return self._replace(obs=obs, commands=commands)

    def as_residuals(self) -> "Residuals":
        """For the alarm rule without a model."""
        return Residuals(np.where(self.known, self.obs, np.nan)[:, None], self.first)


class Residuals(NamedTuple):
    """A channel minus what is expected of it, of one or more kinds. The last kind is the one-step error."""

    values: Float[np.ndarray, "n kinds c"]  # NaN where there is nothing to compare
    first: Bool[np.ndarray, " n"]


def independent_samples(values: Float[np.ndarray, " n"]) -> float:
    """The length divided by the sum of the autocorrelations, up to their first zero on either side."""
    count = len(values)
    centred = values - values.mean(dtype=float)
    covariance = fft.irfft(np.abs(fft.rfft(centred, 2 * fft.next_fast_len(count, True))) ** 2)[:count]
    positive = covariance[: np.argmax(np.r_[covariance, 0] <= 0)]
    return count / (2 * positive.sum() / positive[0] - 1) if len(positive) else count


def segment_starts(first: Bool[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
    """For each row, the index of the first row of its segment."""
    return np.maximum.accumulate(np.arange(len(first)) * first)


def ages(first: Bool[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
    """For each row, how many rows of its segment come before it."""
    return np.arange(len(first)) - segment_starts(first)


def usual_length(first: Bool[np.ndarray, " n"]) -> int:
    """Half of the rows lie in segments that are at least this long."""
    lengths = np.diff(np.flatnonzero(np.r_[first, True]))
    return int(np.median(np.repeat(lengths, lengths)))


def trailing_sum(values: Float[np.ndarray, "n c"], first: np.ndarray, window: int) -> np.ndarray:
    """The sum over the last `window` rows, or over fewer near the start of a segment."""
    total = values.copy()
    age = ages(first)[:, None]
    for lag in range(1, window):
        np.add(total[lag:], values[:-lag], out=total[lag:], where=age[lag:] >= lag)
    return total


def moving_average(values: Float[np.ndarray, "n ..."], rate: float, start: Any = 0) -> np.ndarray:
    """The exponential one up to each row, which is `start` before the first."""
    return start + lfilter([rate], [1, rate - 1], values - start, 0)


class Averages:
    """Exponential moving averages that start again, from the row's own value, with each segment."""

    def __init__(self, first: Bool[np.ndarray, " n"], rates: tuple[float, ...]) -> None:
        self.age = ages(first)
        self._starts = np.flatnonzero(first)
        self._segment = np.cumsum(first) - 1
        # For each rate, the rows that the start of their segment still affects, and by how much.
        self._recent = {rate: np.flatnonzero(self.age < 30 / rate) for rate in rates}
        self._decay = {rate: (1 - rate) ** self.age[rows] for rate, rows in self._recent.items()}

    def before(self, values: Float[np.ndarray, " n"], rate: float) -> Float[np.ndarray, " n"]:
        """The average of the rows before each row."""
        average = lfilter([0, rate], [1, rate - 1], values)
        rows = self._recent[rate]
        carried_over = average[self._starts] - values[self._starts]
        average[rows] -= carried_over[self._segment[rows]] * self._decay[rate]
        return average

    def mean_before(self, values: Float[np.ndarray, " n"], rate: float) -> Float[np.ndarray, " n"]:
        """As `before`, but the first row of a segment has no more weight than the next ones."""
        average = self.before(values, rate)
        rows = self._recent[rate]
        decay = self._decay[rate]
        start = values[self._starts][self._segment[rows]]
        average[rows] = start + (average[rows] - start) / np.where(decay < 1, 1 - decay, 1)
        return average
