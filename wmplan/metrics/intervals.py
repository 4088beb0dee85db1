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


def by_episode(episodes: ArrayLike, values: ArrayLike) -> np.ndarray:
    """One mean for each episode, since values from the same one are not independent."""
    _, owner, counts = np.unique(episodes, return_inverse=True, return_counts=True)
    return np.bincount(owner, np.asarray(values, np.float64)) / counts


def clustered_rate(happened: ArrayLike, episodes: ArrayLike, confidence: float = 0.95) -> Interval:
    """For a rate over cases that come in groups, such as the plans of one episode.

    Wilson's interval with each group as one case. Groups of unequal size count for less (Kish, 1965).
    """
    happened, episodes = matched(happened=happened, episodes=episodes)
    sizes = np.unique(episodes, return_counts=True)[1]
    count = sizes.sum() ** 2 / np.square(sizes, dtype=float).sum()
    rate = float(np.mean(happened != 0))
    prior = stats.norm.ppf((1 + confidence) / 2) ** 2 / count
    centre = (rate + prior / 2) / (1 + prior)
    half = np.sqrt(prior * rate * (1 - rate) + prior**2 / 4) / (1 + prior)
    low, high = np.clip([centre - half, centre + half], [0, rate], [rate, 1]).tolist()
    return {"mean": rate, "low": low, "high": high}


def cost_interval(costs: ArrayLike, confidence: float = 0.95) -> Interval:
    """For the mean of amounts that are often 0 and sometimes large, where Student's t is far too narrow.

    Gaffke's (2005) bounds: the Bayesian bootstrap with one unseen episode added, which costs nothing for the
    lower bound and twice the worst one for the upper. Zeros alone give no upper bound.
    """
    costs = finite("costs", costs).ravel()
    if costs.size < 2 or costs.min() < 0:
        return mean_interval(costs, confidence)
    if not costs.any():
        return {"mean": 0.0, "low": 0.0, "high": None}
    tail = (1 - confidence) / 2
    low = _bootstrap_quantile(np.append(costs, 0), tail)
    high = _bootstrap_quantile(np.append(costs, 2 * costs.max()), 1 - tail)
    return {"mean": float(costs.mean()), "low": low, "high": high}


def _bootstrap_quantile(values: np.ndarray, level: float) -> float:
    """Of their mean under uniform Dirichlet weights, by the beta distribution with the same two moments."""
    lowest = values.min()
    span = np.ptp(values)
    shares = (values - lowest) / span
    mean = shares.mean()
    weight = mean * (1 - mean) * (values.size + 1) / shares.var() - 1
    return float(lowest + span * stats.beta.ppf(level, weight * mean, weight * (1 - mean)))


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
