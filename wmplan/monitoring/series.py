"""Rows of a sensor log, as a monitor's input."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int


class Series(NamedTuple):
    # NumPy arrays, or JAX's inside a compiled function.
    obs: Any  # [*n c]; an empty cell holds the last value
    commands: Any  # [*n a] known inputs, such as a set point; row t's is known at row t
    first: Any  # [*n] true for a row with no predecessor, which starts a contiguous segment
    known: Any  # [*n c] false for an empty cell

    def part(self, start: int, stop: int | None = None) -> "Series":
        """Its first row starts a segment, so that no window reaches across the cut."""
        rows = self.at(slice(start, stop))
        return rows._replace(first=np.r_[True, rows.first[1:]])

    def at(self, index: slice | np.ndarray) -> "Series":
        return Series._make(column[index] for column in self)

    @property
    def scored(self) -> Bool[np.ndarray, "*n c"]:
        """Where both a value and the one before it were measured."""
        return self.known & np.roll(self.known, 1, -2) & ~self.first[..., None]


def segment_starts(first: Bool[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
    """For each row, the index of the first row of its segment."""
    return np.maximum.accumulate(np.arange(len(first)) * first)


def trailing_sum(
    values: Float[np.ndarray, "n c"], first: Bool[np.ndarray, " n"], window: int
) -> Float[np.ndarray, "n c"]:
    """The sum over the last `window` rows, or over fewer near the start of a segment."""
    total, age = values.copy(), np.arange(len(first)) - segment_starts(first)
    for lag in range(1, min(window, len(first))):
        total[lag:] += values[:-lag] * (age[lag:] >= lag)[:, None]
    return total
