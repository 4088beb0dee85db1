"""Ridge regression, judged on contiguous folds that each fit leaves out."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.signal import detrend

from wmplan.monitoring.series import independent_samples

FOLDS = 8  # contiguous, so that a trend cannot pass for a relation
_GAIN = 0.85  # more inputs must cut the held-out squared error to this share
_EVIDENCE, _EVIDENCE_PER_WEIGHT, _RIDGE = 15, 3, 1e-7


class Solution(NamedTuple):
    weights: Float[np.ndarray, "folds+1 features"]  # without each fold, and then with all
    errors: Float[np.ndarray, " m"]  # held out
    cost: float
    local_cost: float  # without each fold's linear trend

    def beats(self, other: "Solution") -> bool:
        # Two channels that merely drift at the same time lower the cost, but not the local cost.
        if not (self.cost < _GAIN * other.cost and self.local_cost < _GAIN * other.local_cost):
            return False
        # A likelihood ratio, counted in independent samples, since slow noise is easily fitted by chance.
        evidence = independent_samples(self.errors) * np.log(other.cost / self.cost)
        return evidence > _EVIDENCE + _EVIDENCE_PER_WEIGHT * (self.weights.shape[1] - other.weights.shape[1])


def solve(
    features: list[np.ndarray], target: Float[np.ndarray, " m"], folds: Int[np.ndarray, " m"]
) -> Solution:
    """A constant is fitted too, but not returned. `folds` is sorted."""
    table = np.array([*features, np.ones(len(target)), target])
    blocks = np.split(table, np.searchsorted(folds, range(1, FOLDS)), 1)
    grams = np.array([block @ block.T for block in blocks])
    grams = grams.sum(0) - np.r_[grams, 0 * grams[:1]]
    ridge = _RIDGE * len(target) * np.eye(len(features) + 1)
    weights = np.linalg.solve(grams[:, :-1, :-1] + ridge, grams[:, :-1, -1:])[..., 0]
    errors = [block[-1] - own @ block[:-1] for block, own in zip(blocks, weights, strict=False)]
    local = sum(float((detrend(each) ** 2).sum()) for each in errors if len(each) > 2)
    joined, exact = np.concatenate(errors), 1e-10 * len(target)  # an exact fit cannot be beaten
    return Solution(weights[:, :-1], joined, float(joined @ joined) + exact, local + exact)
