"""Detectors that a world model has to beat. Each gives a score, and alarms above 1."""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import ndimage, stats

from wmplan.monitoring.series import Series, ages, trailing_sum

LAGS = 5
_MEDIAN = 5  # rows over which T² is smoothed
_SUMMED = 20  # rows of residuals


class Hotelling(NamedTuple):
    """T² as SKAB's leaderboard has it. It reads standardised rows and ignores gaps."""

    precision: Float[np.ndarray, "c c"]
    limit: Float[np.ndarray, ""]

    @classmethod
    def fit(cls, series: Series) -> "Hotelling":
        covariance = np.atleast_2d(np.cov(series.obs.T))
        n = len(series.obs)
        p = np.linalg.matrix_rank(covariance, rtol=1e-10, hermitian=True)
        control = p * (n**2 - 1) / (n * (n - p)) * stats.f.ppf(0.999, p, n - p)
        return cls(np.linalg.pinv(covariance, rtol=1e-10, hermitian=True), np.array(2 * control))

    def score(self, series: Series) -> Float[np.ndarray, " n"]:
        distances = np.einsum("ni,ij,nj->n", series.obs, self.precision, series.obs)
        smoothed = ndimage.median_filter(distances, _MEDIAN, origin=_MEDIAN // 2, mode="constant")
        return np.where(np.arange(len(smoothed)) < _MEDIAN - 1, 0, smoothed / self.limit)


class Autoregression(NamedTuple):
    """Each channel from its own last rows. The score is the largest sum of recent residuals."""

    weights: Float[np.ndarray, "c lags+1"]
    spread: Float[np.ndarray, " c"]
    limit: Float[np.ndarray, ""]  # twice the largest sum in the training rows

    @classmethod
    def fit(cls, series: Series) -> "Autoregression":
        usable = _has_lags(series)
        fits = [np.linalg.lstsq(_lagged(x)[usable], x[usable].astype(float))[0] for x in series.obs.T]
        unscaled = cls(np.array(fits), np.ones(len(fits)), np.ones(()))
        spread = np.sqrt(np.array([(x**2).sum() for x in unscaled._residuals(series)]) / max(usable.sum(), 1))
        scaled = unscaled._replace(spread=np.maximum(spread, 1e-6))
        return scaled._replace(limit=np.maximum(2 * scaled.score(series).max(), 1e-6))

    def _residuals(self, series: Series) -> Iterator[Float[np.ndarray, " n"]]:
        """One channel at a time, which keeps the memory of a long log low."""
        usable = _has_lags(series)
        for x, weights, spread in zip(series.obs.T, self.weights, self.spread, strict=True):
            yield (np.convolve(x, np.r_[1, -weights[:-1]])[: len(x)] - weights[-1]) * usable / spread

    def score(self, series: Series) -> Float[np.ndarray, " n"]:
        sums = (trailing_sum(x[:, None], series.first, _SUMMED)[:, 0] for x in self._residuals(series))
        return reduce(np.maximum, map(np.abs, sums)) / self.limit


def _has_lags(series: Series) -> np.ndarray:
    return ages(series.first) >= LAGS


def _lagged(x: np.ndarray) -> Float[np.ndarray, "n lags+1"]:
    return np.stack([*(np.roll(x, lag) for lag in range(1, LAGS + 1)), np.ones(len(x))], 1)
