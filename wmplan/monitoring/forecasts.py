"""A fitted sensor model at work: its misses, and its open-loop forecasts."""

from functools import cache
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from wmplan import metrics
from wmplan.core.chunks import in_chunks, scan_in_chunks
from wmplan.monitoring.model import Channels, SensorModel
from wmplan.monitoring.series import Series, stretch_starts

CONTEXT, MEMBERS, MAX_STARTS = 32, 16, 256


class _Compiled:
    def __init__(self, channels: int, commands: int) -> None:
        self.model = SensorModel(channels, commands)
        self.follow = jax.jit(self.model.follow)
        self.dreams = jax.jit(jax.vmap(self._dreams, (None, None, 0, 0, 0)))

    def _dreams(self, weights: Any, channels: Channels, past: Series, drive: Array, noise: Array) -> Array:
        belief, _ = self.model.follow(weights, channels, self.model.start(past.obs[0]), *past[:3])
        return jax.vmap(self.model.dream, (None, None, None, None, -1), -1)(
            weights, channels, belief, drive, noise
        )


compiled = cache(_Compiled)


class Watch(NamedTuple):
    """It takes standardised series whose commands are drives."""

    weights: Any
    channels: Channels
    commands: int

    @property
    def _compiled(self) -> _Compiled:
        return compiled(len(self.channels.step), self.commands)

    def misses(self, series: Series) -> Float[np.ndarray, "n c"]:
        """Each row less its one-step forecast; 0 where there is nothing to compare."""
        (weights, channels), follow = jax.device_put((self.weights, self.channels)), self._compiled.follow
        start = self._compiled.model.start(series.obs[0])
        misses = scan_in_chunks(
            lambda belief, rows: follow(weights, channels, belief, *rows), start, series[:3]
        )
        return misses * series.scored

    def dreams(
        self, series: Series, starts: np.ndarray, noise: Float[np.ndarray, "n h c members"]
    ) -> Float[np.ndarray, "n h c members"]:
        """Of the rows after each start, given their commands."""
        rows = np.maximum(
            starts[:, None] + np.arange(1 - CONTEXT, 1), stretch_starts(series.first)[starts, None]
        )
        past = series.at(rows)
        past.first[:, 0] = True
        drive = series.commands[_after(series, starts, noise.shape[1])]
        dreams = self._compiled.dreams
        return in_chunks(lambda *x: dreams(self.weights, self.channels, *x), past, drive, noise, size=64)


def _after(series: Series, starts: np.ndarray, horizon: int) -> np.ndarray:
    return np.minimum(starts[:, None] + np.arange(1, horizon + 1), len(series.first) - 1)


def forecast_errors(
    watch: Watch, series: Series, usable: np.ndarray, noise: np.ndarray, change: np.ndarray, horizon: int
) -> dict[str, Any] | None:
    """Against horizon, over `usable` rows. Members are driven by rows of `noise`, misses on healthy data."""
    rng, usable = np.random.default_rng(0), usable & series.known.all(1)
    candidates = np.flatnonzero(usable[:-1] & usable[1:] & ~series.first[1:])
    if not len(candidates):
        return None
    starts = np.sort(rng.choice(candidates, min(MAX_STARTS, len(candidates)), replace=False))
    draws = noise[rng.integers(len(noise), size=(len(starts), horizon, 1 + MEMBERS))].swapaxes(2, 3)
    draws[..., 0] = 0  # the path without noise is the point forecast
    paths, later, stretch = (
        watch.dreams(series, starts, draws),
        _after(series, starts, horizon),
        stretch_starts(series.first),
    )
    counts = (later - starts[:, None] == np.arange(1, horizon + 1)) & usable[later]
    counts &= stretch[later] == stretch[starts, None]
    rows = []
    for h in np.flatnonzero(np.cumprod(counts.any(0))):
        used = counts[:, h]
        truth, path = series.obs[later[used, h]], paths[used, h]
        rows.append(
            {
                "horizon": int(h + 1),
                "forecasts": int(used.sum()),
                "mase": float(np.nanmean(metrics.mase(truth, path[..., 0], change))),
                "persistence_mase": float(np.nanmean(metrics.mase(truth, series.obs[starts[used]], change))),
                "crps": float(metrics.crps(truth, path[..., 1:]).mean()),
            }
        )
    return {name: [row[name] for row in rows] for name in rows[0]}
