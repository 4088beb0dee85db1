"""Scores across tasks, after Agarwal et al. (2021).

`scores` has a row for each task, with a score for each of its seeds, all on one scale. Rows may differ
in length: every task weighs the same however many seeds it has.
"""

from collections.abc import Iterable
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike

from wmplan.metrics.arrays import finite
from wmplan.metrics.intervals import Interval

RESAMPLES = 10_000


class Profile(TypedDict):
    mean: np.ndarray  # [thresholds] the share of runs above each
    low: np.ndarray | None  # None if a task has one seed
    high: np.ndarray | None


def iqm(scores: Iterable[ArrayLike]) -> float:
    """The interquartile mean: of n scores, the lowest and the highest n // 4 are left out."""
    return float(_iqm(_tasks(scores)))


def iqm_interval(scores: Iterable[ArrayLike], confidence: float = 0.95) -> Interval:
    """With a stratified percentile bootstrap. No interval if a task has one seed, or if it has no width."""
    tasks = _tasks(scores)
    low, high = _bounds(_iqm(_resampled(tasks)), confidence).tolist()
    if _has_single_seed(tasks) or np.isclose(low, high, rtol=1e-12, atol=0):
        low = high = None
    return {"mean": float(_iqm(tasks)), "low": low, "high": high}


def performance_profile(
    scores: Iterable[ArrayLike], thresholds: ArrayLike, confidence: float = 0.95
) -> Profile:
    """The share of runs above each threshold, with pointwise bounds unless a task has one seed."""
    tasks = _tasks(scores)
    thresholds = finite("thresholds", thresholds).ravel()

    def shares(tasks: list[np.ndarray]) -> np.ndarray:
        return np.stack([np.mean([(t > level).mean(-1) for t in tasks], 0) for level in thresholds], -1)

    low, high = (None, None) if _has_single_seed(tasks) else _bounds(shares(_resampled(tasks)), confidence)
    return {"mean": shares(tasks), "low": low, "high": high}


def _tasks(scores: Iterable[ArrayLike]) -> list[np.ndarray]:
    tasks = [finite("scores", row) for row in scores]
    if not tasks or any(task.ndim != 1 for task in tasks):
        raise ValueError("scores must have a row for each task, with a score for each of its seeds.")
    return tasks


def _has_single_seed(tasks: list[np.ndarray]) -> bool:
    """One seed resamples to itself, so the bootstrap would treat its task's score as exact."""
    return any(task.size < 2 for task in tasks)


def _resampled(tasks: list[np.ndarray]) -> list[np.ndarray]:
    """Seeds drawn with replacement within each task. The draws are fixed, so that a report repeats."""
    random = np.random.default_rng(0)
    return [random.choice(np.sort(task), (RESAMPLES, task.size)) for task in tasks]


def _bounds(estimates: np.ndarray, confidence: float) -> np.ndarray:
    return np.quantile(estimates, [(1 - confidence) / 2, (1 + confidence) / 2], axis=0)


def _iqm(tasks: list[np.ndarray]) -> np.ndarray:
    """Seeds are on the last axis. It averages the middle half, by weight, of the sorted scores."""
    values = np.concatenate(tasks, -1)
    weights = np.concatenate([np.full(t.shape[-1], 1 / t.shape[-1] / len(tasks)) for t in tasks])
    order = values.argsort(-1)
    cut = weights.size // 4 / weights.size
    ends = np.clip(weights[order].cumsum(-1), cut, 1 - cut)
    return np.average(np.take_along_axis(values, order, -1), -1, np.diff(ends, prepend=cut))
