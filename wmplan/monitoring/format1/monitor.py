"""A monitor that was saved in format 1. It can be applied, but no longer fitted."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float
from scipy.signal import lfilter

from wmplan.core.chunks import in_chunks, scan_in_chunks
from wmplan.monitoring.alarms import Alarms
from wmplan.monitoring.baselines import LAGS, Autoregression, Hotelling, baseline_alarms
from wmplan.monitoring.forecasts import MEMBERS, after, forecast_errors, history
from wmplan.monitoring.format1 import rule
from wmplan.monitoring.format1.model import Channels, SensorModel, Weights, command_features
from wmplan.monitoring.results import ForecastErrors
from wmplan.monitoring.series import Series, segment_starts
from wmplan.monitoring.stored import Columns, restored

_CONTEXT, _NOISE_ROWS, _SIMULATED_ROWS = 32, 256, 4000


class Learned(NamedTuple):
    """Saved arrays are named after these fields and the nested ones, so none may be renamed."""

    mean: Float[np.ndarray, " c+a"]
    std: Float[np.ndarray, " c+a"]
    change: Float[np.ndarray, " c"]  # the mean absolute step, which is the scale of MASE
    channels: Channels
    weights: Weights
    noise: Float[np.ndarray, "rows c"]  # residuals on the held-out rows
    calibration: rule.Calibration
    hotelling: Hotelling
    autoregression: Autoregression


class FirstMonitor:
    name, budget, settle, has_cycle = "format 1", None, 0, False
    warnings = (
        "it was saved in format 1, and keeps that model and alarm rule. The limits of the rule without a "
        "model come from a simulation of its autoregression. Fit it again for the current model.",
    )

    def __init__(self, columns: Columns, arrays: Mapping[str, list[float]]) -> None:
        c, a = len(columns.channels), len(columns.actions)
        self.columns, self._model = columns, SensorModel(c, a)
        self._filter = jax.jit(self._model.filter)
        self._rollouts = jax.jit(jax.vmap(self._rollouts_from))

        def single(*shape: int) -> Any:
            return np.zeros(shape, np.float32)

        like = Learned(
            np.zeros(c + a),
            np.zeros(c + a),
            np.zeros(c),
            Channels(single(c), single(c)),
            jax.eval_shape(self._model.init, jax.random.key(0)),
            single(_NOISE_ROWS, c),
            rule.Calibration(single(c), single(c), single(2 * c), single()),
            Hotelling(np.zeros((c, c)), np.zeros(())),
            Autoregression(np.zeros((c, LAGS + 1)), np.zeros(c), np.zeros(())),
        )
        self._learned: Learned = restored(like, arrays)

    def describe(self) -> dict[str, str]:
        return {}

    def standardised(self, series: Series) -> Series:
        rows = series.standardised(self._learned.mean, self._learned.std)
        return rows._replace(commands=command_features(rows.commands, rows.first))

    def surprise(self, rows: Series) -> Float[np.ndarray, "n c"]:
        weights, channels = jax.device_put((self._learned.weights, self._learned.channels))
        residuals = scan_in_chunks(
            lambda belief, some: self._filter(weights, channels, belief, *some),
            self._model.start(rows.obs[0]),
            rows[:3],
        )
        return residuals * rows.scored / self._learned.calibration.spread

    def watch(
        self, series: Series, start: int, with_curve: bool = False
    ) -> tuple[np.ndarray, dict[str, Alarms]]:
        learned, rows = self._learned, self.standardised(series.part(start))
        surprise, raw = self.surprise(rows), self._without_a_model()
        return surprise, {
            "world_model": rule.raise_alarms(learned.calibration, surprise, rows.scored, rows.first),
            "no_model": rule.raise_alarms(raw, rows.obs * rows.scored / raw.spread, rows.scored, rows.first),
            **baseline_alarms(learned.autoregression, learned.hotelling, rows),
        }

    def _without_a_model(self) -> rule.Calibration:
        noise = np.random.default_rng(0).standard_normal((len(self.columns.channels), _SIMULATED_ROWS))
        with np.errstate(all="ignore"):  # the autoregression of a drifting channel may be unstable
            lags = self._learned.autoregression.weights[:, :-1]
            healthy = np.array([lfilter([1], np.r_[1, -w], x) for w, x in zip(lags, noise, strict=True)]).T
            healthy = np.nan_to_num(healthy / healthy.std(0), nan=1, posinf=1, neginf=1)
        scored, first = np.ones(healthy.shape, bool), np.arange(len(healthy)) == 0
        found = rule.calibrate(healthy, scored, first, self._learned.channels.steady)
        return found._replace(spread=np.ones_like(found.spread), rate=self._learned.calibration.rate)

    def _rollouts_from(self, past: Series, drive: Array, noise: Array) -> Array:
        fitted = self._learned.weights, self._learned.channels
        belief, _ = self._model.filter(*fitted, self._model.start(past.obs[0]), *past[:3])
        return jax.vmap(self._model.rollout, (None, None, None, None, -1), -1)(*fitted, belief, drive, noise)

    def _paths(
        self, rows: Series, starts: np.ndarray, noise: Float[np.ndarray, "n h c members"]
    ) -> np.ndarray:
        past = rows._replace(clock=None).at(history(segment_starts(rows.first), starts, _CONTEXT))
        past.first[:, 0] = True
        return in_chunks(
            self._rollouts, past, rows.commands[after(rows, starts, noise.shape[1])], noise, size=64
        )

    def forecast(self, rows: Series, starts: np.ndarray, horizon: int) -> Float[np.ndarray, "n h c"]:
        return self._paths(rows, starts, np.zeros((len(starts), horizon, rows.obs.shape[1], 1), np.float32))[
            ..., 0
        ]

    def forecast_errors(
        self, series: Series, start: int, usable: np.ndarray, horizon: int
    ) -> ForecastErrors | None:
        rows, noise = self.standardised(series.part(start)), self._learned.noise

        def ensemble(starts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
            draws = noise[rng.integers(len(noise), size=(len(starts), horizon, 1 + MEMBERS))].swapaxes(2, 3)
            draws[..., 0] = 0  # the path without noise is the point forecast
            return self._paths(rows, starts, draws)

        return forecast_errors(ensemble, rows, usable, self._learned.change)
