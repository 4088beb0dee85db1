"""The residuals and open-loop forecasts of a fitted sensor model."""

from functools import cache
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from wmplan import metrics
from wmplan.core.chunks import in_chunks, scan_in_chunks
from wmplan.monitoring.model import Channels, SensorModel, Weights
from wmplan.monitoring.results import ForecastErrors
from wmplan.monitoring.series import Series, segment_starts

CONTEXT, MEMBERS, MAX_STARTS = 32, 16, 256


class _Compiled:
    def __init__(self, channels: int, commands: int) -> None:
        self.model = SensorModel(channels, commands)
        self.filter = jax.jit(self.model.filter)
        self.rollouts = jax.jit(jax.vmap(self._rollouts, (None, None, 0, 0, 0)))

    def _rollouts(
        self, weights: Weights, channels: Channels, past: Series, drive: Array, noise: Array
    ) -> Array:
        belief, _ = self.model.filter(weights, channels, self.model.start(past.obs[0]), *past[:3])
        return jax.vmap(self.model.rollout, (None, None, None, None, -1), -1)(
            weights, channels, belief, drive, noise
        )


compiled = cache(_Compiled)


class FittedModel(NamedTuple):
    """Its methods take standardised series that hold `command_features` as commands."""

    weights: Weights
    channels: Channels
    commands: int

    @property
    def _compiled(self) -> _Compiled:
        return compiled(len(self.channels.step), self.commands)

    def residuals(self, series: Series) -> Float[np.ndarray, "n c"]:
        """Each row minus its one-step forecast; 0 where there is nothing to compare."""
        weights, channels = jax.device_put((self.weights, self.channels))
        start = self._compiled.model.start(series.obs[0])
        residuals = scan_in_chunks(
            lambda belief, rows: self._compiled.filter(weights, channels, belief, *rows), start, series[:3]
        )
        return residuals * series.scored

    def rollouts(
        self, series: Series, starts: np.ndarray, noise: Float[np.ndarray, "n h c members"]
    ) -> Float[np.ndarray, "n h c members"]:
        """Forecasts of the rows after each start, given their commands."""
        rows = np.maximum(
            starts[:, None] + np.arange(1 - CONTEXT, 1), segment_starts(series.first)[starts, None]
        )
        past = series.at(rows)
        past.first[:, 0] = True
        drive = series.commands[_after(series, starts, noise.shape[1])]
        rollouts = self._compiled.rollouts
        return in_chunks(lambda *x: rollouts(self.weights, self.channels, *x), past, drive, noise, size=64)


def _after(series: Series, starts: np.ndarray, horizon: int) -> np.ndarray:
    return np.minimum(starts[:, None] + np.arange(1, horizon + 1), len(series.first) - 1)


def forecast_errors(
    model: FittedModel,
    series: Series,
    usable: np.ndarray,
    noise: np.ndarray,
    change: np.ndarray,
    horizon: int,
) -> ForecastErrors | None:
    """Errors over `usable` rows. Ensemble members add rows of `noise`, the residuals on healthy data."""
    rng, usable = np.random.default_rng(0), usable & series.known.all(1)
    candidates = np.flatnonzero(usable[:-1] & usable[1:] & ~series.first[1:])
    if not len(candidates):
        return None
    starts = np.sort(rng.choice(candidates, min(MAX_STARTS, len(candidates)), replace=False))
    draws = noise[rng.integers(len(noise), size=(len(starts), horizon, 1 + MEMBERS))].swapaxes(2, 3)
    draws[..., 0] = 0  # the path without noise is the point forecast
    paths = model.rollouts(series, starts, draws)
    later, segment = _after(series, starts, horizon), segment_starts(series.first)
    valid = (later - starts[:, None] == np.arange(1, horizon + 1)) & usable[later]
    valid &= segment[later] == segment[starts, None]
    errors = ForecastErrors(horizon=[], forecasts=[], mase=[], persistence_mase=[], crps=[])
    for h in np.flatnonzero(np.cumprod(valid.any(0))):
        used = valid[:, h]
        truth, path, last = series.obs[later[used, h]], paths[used, h], series.obs[starts[used]]
        errors["horizon"].append(int(h + 1))
        errors["forecasts"].append(int(used.sum()))
        errors["mase"].append(float(np.nanmean(metrics.mase(truth, path[..., 0], change))))
        errors["persistence_mase"].append(float(np.nanmean(metrics.mase(truth, last, change))))
        errors["crps"].append(float(metrics.crps(truth, path[..., 1:]).mean()))
    return errors
