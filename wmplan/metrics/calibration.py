"""Calibration of predicted probabilities."""

from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike

from wmplan.metrics.arrays import matched
from wmplan.metrics.intervals import Interval, clustered_rate

_EDGES = (0.01, 0.05, 0.2, 0.5, 0.8)  # narrow near 0, since planners choose low-risk plans


class ReliabilityBin(TypedDict):
    count: int
    predicted: float  # the mean predicted probability
    observed: Interval  # the rate at which the event happened


def brier(chances: ArrayLike, happened: ArrayLike) -> float:
    """The mean squared difference between predicted chances and what happened."""
    chances, happened = matched(chances=chances, happened=happened)
    return float(((chances - happened) ** 2).mean())


def reliability(
    chances: ArrayLike, happened: ArrayLike, episodes: ArrayLike | None = None
) -> list[ReliabilityBin]:
    """The bins of a reliability diagram, without the empty ones.

    `episodes` numbers the episode of each case, which is the unit of the intervals. Without it, each case is.
    """
    chances, happened = matched(chances=chances, happened=happened)
    if episodes is None:
        episodes = np.arange(chances.size).reshape(chances.shape)
    _, episodes = matched(chances=chances, episodes=episodes)
    bins = np.digitize(chances, _EDGES)
    masks = [bins == index for index in np.unique(bins)]
    return [
        {
            "count": int(mask.sum()),
            "predicted": float(chances[mask].mean()),
            "observed": clustered_rate(happened[mask], episodes[mask]),
        }
        for mask in masks
    ]
