"""Errors of forecasts."""

import numpy as np
import scoringrules
from numpy.typing import ArrayLike

from wmplan.metrics.arrays import finite, matched


def crps(truth: ArrayLike, members: ArrayLike) -> np.ndarray:
    """Fair ensemble CRPS for each entry of `truth`; members are on the last axis."""
    truth, members = finite("truth", truth), finite("members", members)
    if members.ndim == 0 or members.shape[-1] < 2 or members.shape[:-1] != truth.shape:
        raise ValueError(
            f"The fair CRPS needs members of shape {truth.shape} plus a last axis of at least 2, "
            f"not {members.shape}."
        )
    return scoringrules.crps_ensemble(truth, members, estimator="fair")


def mase(truth: ArrayLike, forecast: ArrayLike, scale: ArrayLike) -> np.ndarray:
    """Mean absolute error over the first axis, divided by the training data's mean absolute change.

    It is undefined, and NaN, for a channel whose `scale` is 0.
    """
    truth, forecast = matched(truth=truth, forecast=forecast)
    scale = finite("scale", scale)
    return np.abs(forecast - truth).mean(0) / np.where(scale > 0, scale, np.nan)


def tolerance_horizon(errors: ArrayLike, tolerance: float) -> int:
    """The largest H such that the errors at horizons 1 to H are all within the tolerance."""
    return int(np.cumprod(np.asarray(errors, np.float64) <= tolerance).sum())
