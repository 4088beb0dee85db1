"""A monitor: everything that is learned from the healthy rows, and its file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from wmplan.core.errors import InputError
from wmplan.monitoring import alarms
from wmplan.monitoring.alarms import Alarms, Calibration
from wmplan.monitoring.baselines import LAGS, Autoregression, Hotelling
from wmplan.monitoring.forecasts import FittedModel, compiled, forecast_errors
from wmplan.monitoring.model import Channels, Weights, command_features
from wmplan.monitoring.results import ForecastErrors
from wmplan.monitoring.series import Series
from wmplan.monitoring.training import fit
from wmplan.runs.checkpoints import named_leaves
from wmplan.runs.folder import FORMAT, RunFolder

MIN_ROWS, MAX_CHANNELS = 100, 256
DETECTORS = ("world_model", "autoregression", "hotelling_t2", "always_alarm")
_HELD_OUT, _NOISE_ROWS, _MAX_FILE_BYTES = 0.25, 256, 50_000_000
# A channel is steady if the fitted rows hold this many effectively independent samples.
_STEADY_SAMPLES = 110
_MAX_Z = 1e6  # standard deviations; clipping there keeps an outlier finite in float32


class Learned(NamedTuple):
    """Saved arrays are named after these fields and the nested ones, so none may be renamed."""

    mean: Float[np.ndarray, " c+a"]
    std: Float[np.ndarray, " c+a"]
    change: Float[np.ndarray, " c"]  # the mean absolute step, which is the scale of MASE
    channels: Channels
    weights: Weights
    noise: Float[np.ndarray, "rows c"]  # residuals on the held-out rows
    calibration: Calibration
    hotelling: Hotelling
    autoregression: Autoregression


def _standardised(series: Series, mean: np.ndarray, std: np.ndarray) -> Series:
    """A cell that is empty before its channel's first value takes the training mean."""
    both = np.nan_to_num((np.hstack([series.obs, series.commands]) - mean) / std, copy=False)
    obs, commands = np.hsplit(both.clip(-_MAX_Z, _MAX_Z, both).astype(np.float32), [series.obs.shape[1]])
    return series._replace(obs=obs, commands=command_features(commands, series.first))


@dataclass(frozen=True)
class Monitor:
    channels: list[str]
    actions: list[str]
    step: float | None  # the median time step, in seconds
    learned: Learned

    @classmethod
    def fit(
        cls, channels: list[str], actions: list[str], step: float | None, healthy: Series, seed: int = 0
    ) -> "Monitor":
        both = np.hstack([healthy.obs, healthy.commands])
        mean, std = np.nanmean(both, 0), np.nanstd(both, 0)
        std[std == 0] = 1
        rows, cut = _standardised(healthy, mean, std), round(len(both) * (1 - _HELD_OUT))
        changes, count = np.diff(rows.obs, axis=0) * rows.scored[1:], np.maximum(rows.scored.sum(0), 1)
        typical = np.maximum(np.sqrt((changes**2).sum(0, np.float64) / count), 1e-4)
        kinds = Channels(np.float32(typical), np.float32(cut * typical**2 / 2 > _STEADY_SAMPLES))
        model = FittedModel(
            fit(kinds, len(actions), rows.part(0, cut), rows.part(cut), seed), kinds, len(actions)
        )
        residuals = model.residuals(rows)
        learned = Learned(
            mean,
            std,
            np.abs(changes).sum(0, np.float64) / count,
            kinds,
            model.weights,
            residuals[cut + np.random.default_rng(seed).integers(len(both) - cut, size=_NOISE_ROWS)],
            alarms.calibrate(residuals, rows.scored, rows.first, kinds.steady),
            Hotelling.fit(rows),
            Autoregression.fit(rows),
        )
        return cls(channels, actions, step, learned)

    @property
    def model(self) -> FittedModel:
        return FittedModel(self.learned.weights, self.learned.channels, len(self.actions))

    def standardised(self, series: Series) -> Series:
        """Scaled by the training mean and deviation. The methods below take these rows."""
        return _standardised(series, self.learned.mean, self.learned.std)

    def surprise(self, rows: Series) -> Float[np.ndarray, "n c"]:
        """Each one-step residual, divided by its spread in the training rows."""
        return self.model.residuals(rows) / self.learned.calibration.spread

    def alarms(self, rows: Series, surprise: np.ndarray) -> dict[str, Alarms]:
        found = (
            alarms.raise_alarms(self.learned.calibration, surprise, rows.scored, rows.first),
            alarms.above(self.learned.autoregression.score(rows)),
            alarms.above(self.learned.hotelling.score(rows)),
            alarms.above(np.full(len(surprise), np.inf)),
        )
        return dict(zip(DETECTORS, found, strict=True))

    def forecast_errors(self, rows: Series, usable: np.ndarray, horizon: int) -> ForecastErrors | None:
        return forecast_errors(self.model, rows, usable, self.learned.noise, self.learned.change, horizon)

    def save(self, path: Path) -> None:
        arrays = {
            name: np.asarray(leaf).ravel().tolist() for name, leaf in named_leaves(self.learned).items()
        }
        content = {"format": FORMAT, "channels": self.channels, "actions": self.actions, "step": self.step}
        RunFolder(path.parent).created().write_json(path.name, content | {"arrays": arrays})

    @classmethod
    def load(cls, path: Path) -> "Monitor":
        if not path.is_file() or path.stat().st_size > _MAX_FILE_BYTES:
            raise InputError(f"{path} is not a saved monitor. `wmplan monitor FILE --save {path}` makes one.")
        saved = RunFolder(path.parent).read_json(path.name) or {}
        try:
            channels, actions = ([str(name) for name in saved[key]] for key in ("channels", "actions"))
            if not 0 < len(channels) <= len(channels) + len(actions) <= MAX_CHANNELS:
                raise ValueError("the number of channels is out of range")
            like = _shapes(len(channels), len(actions))
            leaves = [
                np.array(saved["arrays"][k], x.dtype).reshape(x.shape) for k, x in named_leaves(like).items()
            ]
            step = saved["step"] and float(saved["step"])
            if not all(np.isfinite(leaf).all() for leaf in (*leaves, step or 0)):
                raise ValueError("it holds a number that is not finite")
            learned = jax.tree.unflatten(jax.tree.structure(like), leaves)
            return cls(channels, actions, step, learned)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is not a saved monitor, or is damaged: {error!r}") from None


def _shapes(c: int, a: int) -> Learned:
    def single(*shape: int) -> Any:
        return np.zeros(shape, np.float32)

    return Learned(
        np.zeros(c + a),
        np.zeros(c + a),
        np.zeros(c),
        Channels(single(c), single(c)),
        jax.eval_shape(compiled(c, a).model.init, jax.random.key(0)),
        single(_NOISE_ROWS, c),
        Calibration(single(c), single(c), single(2 * c), single()),
        Hotelling(np.zeros((c, c)), np.zeros(())),
        Autoregression(np.zeros((c, LAGS + 1)), np.zeros(c), np.zeros(())),
    )
