"""Saved monitors of older formats, as the JSON that they were read from."""

from typing import Any

import msgspec
import numpy as np
from jaxtyping import Float
from scipy.signal import lfilter

Saved = dict[str, Any]

# Monitors of format 1 keep their own model and rule: monitoring's `Recurrent` and `moving_sums`.
RECURRENT = "format 1"  # the name of that model
WINDOW = 10  # rows in a moving sum
SPIKE = 4.0  # caps a magnitude, so that one spike does not look like a noisier sensor
_LIMITS = (5.0, 7.5)  # in standard deviations, of a sum of residuals and of a sum of magnitudes
_SIMULATED_ROWS = 4000


def migrate(saved: Saved) -> list[str]:
    """Brings it to format 3, in place. Returns warnings of what it lacks."""
    if (found := saved.get("format")) not in tuple(_UPGRADES):
        return []
    saved["format"] = 3
    saved["stall_limits"] = [{}] * len(msgspec.convert(saved["channels"], list))
    return [_UPGRADES[found](saved)]


def _from_format_2(saved: Saved) -> str:
    return "it was saved in format 2, so a frozen or empty sensor raises no alarm. Fit it again."


def _from_format_1(saved: Saved) -> str:
    saved["model"] = RECURRENT
    saved["horizon"] = 1
    arrays = saved["arrays"] = msgspec.convert(saved["arrays"], dict[str, list[float]])
    for name in [name for name in arrays if name.startswith(("channels-", "weights-", "noise"))]:
        arrays["params-" + name.removeprefix("channels-")] = arrays.pop(name)
    lags = np.reshape(arrays["autoregression-weights"], (len(saved["channels"]), -1))[:, :-1]
    size, limits = _sum_limits(_simulated(lags), np.array(arrays["params-steady"]))
    arrays["no_model-spread"] = [1.0] * len(lags)
    arrays["no_model-size"] = size.tolist()
    arrays["no_model-limits"] = limits.tolist()
    arrays["no_model-rate"] = arrays["calibration-rate"]
    return (
        "it was saved in format 1, and keeps that model and alarm rule. The limits of the rule without a "
        "model come from a simulation of its autoregression. Fit it again for the current model."
    )


def _simulated(lags: Float[np.ndarray, "c lags"]) -> Float[np.ndarray, "n c"]:
    """Healthy rows of unit variance, which stand in for the training rows."""
    noise = np.random.default_rng(0).standard_normal((len(lags), _SIMULATED_ROWS))
    with np.errstate(all="ignore"):  # the autoregression of a drifting channel may be unstable
        rows = np.array([lfilter([1], np.r_[1, -w], x) for w, x in zip(lags, noise, strict=True)]).T
        return np.nan_to_num(rows / rows.std(0), nan=1, posinf=1, neginf=1)


def _sum_limits(rows: Float[np.ndarray, "n c"], steady: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean magnitudes [c] and the limits [2c]. Those of a channel that is not `steady` are doubled."""
    z = rows / np.maximum(np.sqrt((rows**2).mean(0)), 1e-6)
    magnitudes = np.minimum(np.abs(z), SPIKE)
    size = magnitudes.mean(0)
    sums = lfilter(np.ones(WINDOW), [WINDOW**0.5], np.hstack([z, magnitudes - size]), 0)
    return size, np.maximum(np.sqrt((sums**2).mean(0)), 1) * np.outer(_LIMITS, 2 - steady).ravel()


_UPGRADES = {1: _from_format_1, 2: _from_format_2}
