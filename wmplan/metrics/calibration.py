"""Whether predicted chances come true as often as they say."""

import numpy as np
from numpy.typing import ArrayLike

from wmplan.metrics.arrays import matched
from wmplan.metrics.intervals import wilson

_EDGES = (0.01, 0.05, 0.2, 0.5, 0.8)  # fine near 0, where a planner keeps its plans


def brier(chances: ArrayLike, happened: ArrayLike) -> float:
    chances, happened = matched(chances=chances, happened=happened)
    return float(((chances - happened) ** 2).mean())


def reliability(chances: ArrayLike, happened: ArrayLike) -> list[dict]:
    """For each bin that is not empty: its count, mean predicted chance and observed rate."""
    chances, happened = matched(chances=chances, happened=happened)
    bins = np.digitize(chances, _EDGES)
    masks = [bins == index for index in np.unique(bins)]
    return [
        {
            "count": int(mask.sum()),
            "predicted": float(chances[mask].mean()),
            "observed": wilson(happened[mask]),
        }
        for mask in masks
    ]
