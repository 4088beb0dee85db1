"""Correlations. Those over a few models or policies have 95% intervals from Fisher's z."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from wmplan.metrics.arrays import finite, matched
from wmplan.metrics.intervals import Interval


def pearson(x: ArrayLike, y: ArrayLike) -> Interval | None:
    """None for fewer than three points, or if either side is constant."""
    first, second = matched(x=x, y=y)
    return _correlation(first, second, of_ranks=False)


def spearman(x: ArrayLike, y: ArrayLike) -> Interval | None:
    """Ties share a rank. The interval has the variance of Bonett and Wright (2000)."""
    first, second = map(stats.rankdata, matched(x=x, y=y))
    return _correlation(first, second, of_ranks=True)


def rank_agreement(predicted: ArrayLike, real: ArrayLike, tie: float = 0.0) -> float:
    """Kendall's rank correlation over the pairs whose real values differ by more than `tie` (Somers' D).

    It is the share of those pairs that `predicted` orders rightly, minus the share that it orders wrongly.
    """
    predicted = np.asarray(predicted)
    real = finite("real", real)
    if predicted.shape != real.shape or np.isnan(predicted).any():
        raise ValueError("predicted must have the shape of real, and no NaN.")
    better, worse = np.nonzero(real[:, None] > real + tie)
    if not better.size:
        raise ValueError("real must have two values that differ.")
    concordant = np.mean(predicted[better] > predicted[worse])
    discordant = np.mean(predicted[better] < predicted[worse])
    return float(concordant - discordant)


def _correlation(x: np.ndarray, y: np.ndarray, of_ranks: bool) -> Interval | None:
    if x.size < 3 or any(np.ptp(side) <= 1e-12 * np.abs(side).max() for side in (x, y)):
        return None
    r = float(np.corrcoef(x, y)[0, 1])
    if x.size == 3 or abs(r) > 1 - 1e-12:  # z is infinite at |r| = 1, which would give zero width
        return {"mean": r, "low": None, "high": None}
    half = stats.norm.ppf(0.975) * np.sqrt((1 + of_ranks * r**2 / 2) / (x.size - 3))
    z = np.arctanh(r)
    return {"mean": r, "low": float(np.tanh(z - half)), "high": float(np.tanh(z + half))}
