"""Fits a `SensorModel`, and stops early when the loss on later rows no longer falls."""

from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from wmplan.core.errors import RunError
from wmplan.monitoring.model import Channels, SensorModel, Weights
from wmplan.monitoring.series import Series

_WINDOW, _BATCH, _PER_CALL, _HELD_OUT_WINDOWS = 32, 16, 25, 128
_MIN_CALLS, _MAX_CALLS, _PATIENCE = 8, 120, 8
# The loss is Student's t, so that a spike cannot dominate it. With heavier tails, a quantised channel is
# forecast by its commonest value, and a shift of less than one level goes undetected.
_DEGREES_OF_FREEDOM = 30
_COUPLING = 500.0  # in nats over all fitted rows, so the penalty on the GRU weakens with more data
_RATES = {"linear": 2e-2, "recurrent": 3e-3}


class _Fitter:
    def __init__(self, channels: int, commands: int) -> None:
        self.model = SensorModel(channels, commands)
        self.optimiser = optax.partition(
            {name: optax.adam(rate) for name, rate in _RATES.items()},
            lambda weights: {key: "recurrent" if key in ("cell", "out") else "linear" for key in weights},
        )
        self.init, self.updates, self.loss = jax.jit(self._init), jax.jit(self._updates), jax.jit(self._loss)

    def _init(self, key: Array, step: Array) -> Any:
        weights = self.model.init(key) | {"spread": jnp.full_like(step, -0.5)}
        return weights, weights, self.optimiser.init(weights)

    def _loss(self, weights: Weights, channels: Channels, windows: Series) -> Array:
        """The negative log-likelihood of the `known` cells, summed over channels."""
        own = {key: value for key, value in weights.items() if key != "spread"}

        def residuals(rows: Series) -> Array:
            return self.model.filter(own, channels, self.model.start(rows.obs[0]), *rows[:3])[1]

        # The floor keeps a channel that is mostly constant from dominating the gradient.
        spread = 0.1 + jnp.exp(weights["spread"])
        z = jax.vmap(residuals)(windows) / (channels.step * spread)
        cost = (_DEGREES_OF_FREEDOM + 1) / 2 * jnp.log1p(z**2 / _DEGREES_OF_FREEDOM) + jnp.log(spread)
        return ((cost * windows.known).sum((0, 1)) / jnp.maximum(windows.known.sum((0, 1)), 1)).sum()

    def _updates(self, state: Any, channels: Channels, batches: Series, rows: Array) -> Any:
        def total(weights: Weights, batch: Series) -> Array:
            return (
                self._loss(weights, channels, batch) + _COUPLING / rows * self.model.coupling(weights).sum()
            )

        def step(state: Any, batch: Series) -> tuple[Any, None]:
            weights, average, optimiser = state
            change, optimiser = self.optimiser.update(jax.grad(total)(weights, batch), optimiser)
            weights = optax.apply_updates(weights, change)
            return (weights, optax.incremental_update(weights, average, 0.05), optimiser), None

        return jax.lax.scan(step, state, batches)[0]


_fitter = cache(_Fitter)  # logs of one shape share the compiled programs


def _windows(series: Series, rng: np.random.Generator, *shape: int) -> Series:
    """Random windows. They wrap around at the end, so that every row is sampled equally often."""
    windows = series.at(
        (rng.integers(len(series.first), size=shape)[..., None] + np.arange(_WINDOW)) % len(series.first)
    )
    windows.first[..., 0] = True
    return windows._replace(known=windows.scored)


def fit(channels: Channels, commands: int, early: Series, late: Series, seed: int) -> Weights:
    """Trains on `early` rows and validates on `late` ones. Both hold `command_features` as commands."""
    fitter, rng = _fitter(len(channels.step), commands), np.random.default_rng(seed)
    state, held_out = fitter.init(jax.random.key(seed), channels.step), _windows(late, rng, _HELD_OUT_WINDOWS)
    best, best_call, best_weights = np.inf, 0, None
    for call in range(1, _MAX_CALLS + 1):
        batches = _windows(early, rng, _PER_CALL, _BATCH)
        state = fitter.updates(state, channels, batches, np.float32(len(early.first)))
        if call >= _MIN_CALLS and (loss := float(fitter.loss(state[1], channels, held_out))) < best:
            best, best_call, best_weights = loss, call, state[1]
        if call >= max(best_call, _MIN_CALLS) + _PATIENCE:
            break
    if best_weights is None:
        raise RunError("The monitor's loss became NaN or infinite.")
    return {key: value for key, value in jax.device_get(best_weights).items() if key != "spread"}
