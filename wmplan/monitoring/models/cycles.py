"""A channel's profile over the day, the week or another period."""

import copy
from collections.abc import Iterator
from typing import Annotated, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from msgspec import Meta, Struct
from scipy.ndimage import uniform_filter1d

from wmplan.monitoring.series import independent_samples

DAY = 86_400.0
_MAX_BINS = 1440  # in one period
_WIDTHS = (129, 33, 9, 3, 1)  # in bins, of the smoothing that is tried
_GAIN = 0.95  # a profile must cut the held-out squared error to this share of a simpler one's
_EVIDENCE = 15  # and by a log likelihood ratio of this much, counted in independent samples
_PER_PERIOD = 4  # independent samples at least, since noise that is slower than a cycle cannot mimic it
_WEEKENDS = [tuple(np.roll([1, 1, 0, 0, 0, 0, 0], day)) for day in range(7)]


class Cycle(Struct):
    name: str
    period: Annotated[float, Meta(gt=0)]  # in the units of the clock
    profile: Annotated[list[float], Meta(min_length=1)]  # for equal bins of the period

    def at(self, clock: Float[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
        return np.array(self.profile)[_bins(clock, self.period, len(self.profile))]


def _bins(clock: Float[np.ndarray, " n"], period: float, count: int) -> Int[np.ndarray, " n"]:
    # The offset keeps rows at round times, whose clock may jitter, away from the edges of the bins.
    return np.floor(clock * (count / period) + 0.26).astype(np.int64) % count


class Shape(NamedTuple):
    """How a profile is estimated."""

    name: str
    groups: tuple[int, ...]  # for each day; days of one group share a profile
    width: int
    swell: bool = False  # whether a smooth curve over the week is added


class Calendar:
    """The bin and the fold of each training row. A `period` of a day has weeks too, and 0 no cycle."""

    def __init__(self, clock: np.ndarray, folds: np.ndarray, period: float, step: float) -> None:
        self._period, self._folds, self._size = period, folds, min(round(period / step), _MAX_BINS)
        self._days = 7 if period == DAY else 1
        self._periods = (np.ptp(clock) + 1.01 * step) / period if self._size else 0
        self._bins = _bins(clock, self._days * period or 1, self._days * max(self._size, 1))

    def at(self, rows: np.ndarray) -> "Calendar":
        part = copy.copy(self)
        part._folds, part._bins = self._folds[rows], self._bins[rows]
        return part

    def _totals(self, values: np.ndarray) -> Float[np.ndarray, "2 folds days bins"]:
        """The sum and the count of the values in each bin."""
        shape = (self._folds.max() + 1, self._days, self._size)
        cells = self._folds * (self._days * self._size) + self._bins
        return np.array([np.bincount(cells, x, np.prod(shape)).reshape(shape) for x in (values, None)])

    @staticmethod
    def _profile(
        totals: Float[np.ndarray, "2 *n days bins"], shape: Shape
    ) -> Float[np.ndarray, "*n days bins"]:
        """An empty bin takes the mean over all days, or else the overall mean."""
        groups = np.array(shape.groups)
        smooth = np.equal.outer(np.arange(groups.max() + 1), groups) @ totals
        for _ in range(2 * (shape.width > 1)):
            smooth = uniform_filter1d(smooth, shape.width, mode="wrap")
        profile = np.zeros(())
        for sums, counts in totals.sum((-1, -2), keepdims=True), smooth.sum(-2, keepdims=True), smooth:
            profile = np.where(counts > 1e-6, sums / np.maximum(counts, 1e-6), profile)
        profile = profile[..., groups, :]
        if shape.swell:
            left = np.array([totals[0] - totals[1] * profile, totals[1]]).reshape(*totals.shape[:-2], -1)
            for _ in range(2):
                left = uniform_filter1d(left, totals.shape[-1] // 4 | 1, mode="wrap")
            profile = profile + (left[0] / np.maximum(left[1], 1e-6) * (left[1] > 1e-6)).reshape(
                profile.shape
            )
        return profile

    def _candidates(self) -> Iterator[list[Shape]]:
        """From the simplest kind to the most detailed."""
        widths = [width for width in _WIDTHS if width == 1 or 4 * width < self._size]
        same = (0,) * self._days
        yield [Shape("daily" if self._days > 1 else "periodic", same, width) for width in widths]
        if self._days > 1 and self._periods >= 7:
            yield [Shape("workday and weekend", groups, width) for groups in _WEEKENDS for width in widths]
        if self._days > 1 and self._periods >= 14:
            yield [Shape("daily and weekly", same, width, swell=True) for width in widths]
            yield [Shape("weekly", tuple(range(7)), width) for width in widths]

    def best(self, values: Float[np.ndarray, " n"]) -> Shape | None:
        """The shape that best predicts each fold from the others, or None if a constant does as well."""
        if self._periods < 2:
            return None
        totals, squares = self._totals(values), values @ values
        others = totals.sum(1, keepdims=True) - totals

        def error(shape: Shape) -> float:
            profile = self._profile(others, shape)
            return squares + (profile * (totals[1] * profile - 2 * totals[0])).sum()

        chosen, least = None, len(values) * values.var()
        for shapes in self._candidates():
            errors = [error(shape) for shape in shapes]
            shape, cost = shapes[int(np.argmin(errors))], max(min(errors), 1e-10 * len(values))
            samples = max(independent_samples(self.held_out(values, shape)), _PER_PERIOD * self._periods)
            if cost < _GAIN * least and samples * np.log(least / cost) > _EVIDENCE:
                chosen, least = shape, cost
        return chosen

    def held_out(self, values: Float[np.ndarray, " n"], shape: Shape | None) -> Float[np.ndarray, " n"]:
        """The values minus the profile of the other folds."""
        if not shape:
            return values
        totals = self._totals(values)
        profiles = self._profile(totals.sum(1, keepdims=True) - totals, shape)
        return values - profiles.reshape(len(profiles), -1)[self._folds, self._bins]

    def fit(self, values: Float[np.ndarray, " n"], shape: Shape) -> Cycle:
        days = self._days if any(shape.groups) or shape.swell else 1
        profile = self._profile(self._totals(values).sum(1), shape)[:days]
        return Cycle(shape.name, days * self._period, profile.ravel().tolist())
