"""Confidence intervals, each as {"mean", "low", "high"}."""

from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from wmplan.metrics.arrays import finite, matched


class Interval(TypedDict):
    mean: float
    low: float | None  # None where the data gives no interval
    high: float | None


def wilson(flags: ArrayLike, confidence: float = 0.95) -> Interval:
    """For a rate. Unlike the normal interval, it does not shrink to a point at 0% or 100%."""
    flags = finite("flags", flags)
    bounds = stats.binomtest(int(np.count_nonzero(flags)), flags.size).proportion_ci(confidence, "wilson")
    return {"mean": float(np.mean(flags != 0)), "low": float(bounds.low), "high": float(bounds.high)}


def mean_interval(values: ArrayLike, confidence: float = 0.95) -> Interval:
    """Student's t. One value gives no interval."""
    values = finite("values", values)
    mean = float(values.mean())
    if values.size < 2:
        return {"mean": mean, "low": None, "high": None}
    half = float(stats.t.ppf((1 + confidence) / 2, values.size - 1) * values.std(ddof=1) / values.size**0.5)
    return {"mean": mean, "low": mean - half, "high": mean + half}


def paired_rate_interval(first: ArrayLike, second: ArrayLike, confidence: float = 0.95) -> Interval:
    """For the rate of `first` minus that of `second` on the same episodes.

    The Wald interval after adding one pair to each kind of disagreement (Bonett and Price, 2012),
    which keeps its coverage when disagreements are few.
    """
    first, second = matched(first=first, second=second)
    count = first.size + 2
    wins, losses = ((first > second).sum() + 1) / count, ((first < second).sum() + 1) / count
    centre = wins - losses
    half = stats.norm.ppf((1 + confidence) / 2) * np.sqrt((wins + losses - centre**2) / count)
    low, high = np.clip([centre - half, centre + half], -1, 1).tolist()
    return {"mean": float((first - second).mean()), "low": low, "high": high}
