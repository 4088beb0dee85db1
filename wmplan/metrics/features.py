"""Distances between sets of feature vectors [n size], and between paths."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from wmplan.metrics.arrays import finite


def _sets(a: ArrayLike, b: ArrayLike, least: int) -> tuple[np.ndarray, np.ndarray]:
    a, b = finite("a", a), finite("b", b)
    if a.ndim != 2 or a.shape[1:] != b.shape[1:] or min(len(a), len(b)) < least:
        raise ValueError(
            f"Two sets of at least {least} vectors of one size are needed, not {a.shape}, {b.shape}."
        )
    return a, b


def _factor(x: np.ndarray) -> np.ndarray:
    """At most `size` rows with the same second moments."""
    return np.asarray(np.linalg.qr(x, "r"))


def frechet_distance(a: ArrayLike, b: ArrayLike) -> float:
    """Squared, between Gaussians with the sets' means and sample covariances, as in FID and FVD.

    It uses the covariances' factors, so that it stays exact with fewer vectors than dimensions.
    """
    a, b = _sets(a, b, 2)
    first, second = (_factor((x - x.mean(0)) / np.sqrt(len(x) - 1)) for x in (a, b))
    shared = np.linalg.norm(first @ second.T, "nuc")
    between_means = ((a.mean(0) - b.mean(0)) ** 2).sum()
    return max(float(between_means + (first**2).sum() + (second**2).sum() - 2 * shared), 0.0)


def kernel_distance(a: ArrayLike, b: ArrayLike) -> float:
    """The squared maximum mean discrepancy under the kernel (x.y / size)², diagonals included."""
    a, b = _sets(a, b, 1)
    first, second = (_factor(x / np.sqrt(len(x) * x.shape[1])) for x in (a, b))
    own, other, shared = (
        ((x @ y.T) ** 2).sum() for x, y in ((first, first), (second, second), (first, second))
    )
    return max(float(own + other - 2 * shared), 0.0)


def warped_distance(a: ArrayLike, b: ArrayLike) -> float:
    """Exact dynamic time warping: the cost of the cheapest alignment over its length."""
    distances = cdist(*_sets(a, b, 1)).tolist()
    above = [(0.0, 0), *[(np.inf, 0)] * len(distances[0])]  # cost and length
    for row in distances:
        here = [(np.inf, 0)]
        for j, distance in enumerate(row):
            cost, length = min(above[j], above[j + 1], here[j])
            here.append((cost + distance, length + 1))
        above = here
    return above[-1][0] / above[-1][1]
