"""Rows of a sensor log, as a monitor takes them."""

from typing import Any, NamedTuple

import numpy as np


class Series(NamedTuple):
    obs: Any  # [n c]; an empty cell holds the last value
    commands: Any  # [n a] known inputs, such as a set point; row t's is known at row t
    first: Any  # [n] the rows that follow nothing
    known: Any  # [n c] false for an empty cell

    def part(self, start: int, stop: int | None = None) -> "Series":
        """Its first row follows nothing, so that no window reaches across the cut."""
        rows = self.at(slice(start, stop))
        return rows._replace(first=np.r_[True, rows.first[1:]])

    def at(self, index: Any) -> "Series":
        return Series._make(column[index] for column in self)

    @property
    def scored(self) -> Any:
        """[n c] where a value and the one before it are both real."""
        return self.known & np.roll(self.known, 1, -2) & ~self.first[..., None]


def stretch_starts(first: np.ndarray) -> np.ndarray:
    """For each row, the index of the first row of its stretch."""
    return np.maximum.accumulate(np.arange(len(first)) * first)


def trailing_sum(values: np.ndarray, first: np.ndarray, window: int) -> np.ndarray:
    """Over the last `window` rows, or as many as the stretch has had."""
    total, age = values.copy(), np.arange(len(first)) - stretch_starts(first)
    for lag in range(1, min(window, len(first))):
        total[lag:] += values[:-lag] * (age[lag:] >= lag)[:, None]
    return total
