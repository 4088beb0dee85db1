"""The residuals of any model that follows the `predict` contract."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from wmplan.monitoring.forecasts import Predicts, actions_for, forecast, history
from wmplan.monitoring.series import Residuals, Series, ages, segment_starts, usual_length

_PROBES, _SHIFT, _SHIFTED_ROWS = 8, 2.0, 20


class Probed(NamedTuple):
    """What the training rows show of a model."""

    follows: Float[np.ndarray, " c"]  # 1 if the forecast moves with a shift of the channel's last rows
    settle: Float[np.ndarray, ""]
    fingerprint: Float[np.ndarray, " c"]  # its forecast from a constant history


def fingerprint(model: Predicts, channels: int, commands: int) -> Float[np.ndarray, " c"]:
    obs, actions = (
        np.ones((1, model.context, size), np.float32) for size in (channels, commands + model.clock)
    )
    return model.predict(obs, actions, actions[:, None, :1])["obs"][0, 0, 0].astype(np.float32)


def probe(model: Predicts, rows: Series, needed: int) -> Probed:
    """`needed` is the rows of history without which the model's forecasts are poor."""
    count, starts = rows.obs.shape[1], np.linspace(0, len(rows.first) - 2, _PROBES + 1).astype(int)[1:]
    past = history(segment_starts(rows.first), starts, model.context)
    inputs = actions_for(model, rows)

    def next_row(shift: np.ndarray) -> np.ndarray:
        obs = rows.obs[past]
        obs[:, -_SHIFTED_ROWS:] += shift
        return model.predict(obs, inputs[past], inputs[starts + 1][:, None, None])["obs"][:, 0, 0]

    plain = next_row(np.zeros(count))
    moved = [np.median((next_row(_SHIFT * unit) - plain) @ unit) for unit in np.eye(count)]
    settle = np.array(min(needed, usual_length(rows.first) // 2), np.float32)
    follows = (np.array(moved) > _SHIFT / 2).astype(np.float32)
    return Probed(follows, settle, fingerprint(model, count, rows.commands.shape[1]))


class Predicting:
    def __init__(self, model: Predicts, stride: int, probed: Probed) -> None:
        """The model is asked once in `stride` rows, for that many rows."""
        self._model, self._stride, self._follows = model, stride, probed.follows > 0
        self.context, self.clock, self.predict = model.context, model.clock, model.predict
        self.settle = int(probed.settle)

    def residuals(self, rows: Series) -> Residuals:
        """A forecast that follows a channel absorbs a lasting fault, so the level is then the channel."""
        age, errors = ages(rows.first), np.full(rows.obs.shape, np.nan, np.float32)
        first = max(self.settle - 1, 0)
        starts = np.flatnonzero((age[:-1] >= first) & ((age[:-1] - first) % self._stride == 0))
        for ahead, expected in enumerate(forecast(self._model, rows, starts, self._stride).swapaxes(0, 1), 1):
            later = np.minimum(starts + ahead, len(age) - 1)
            inside = age[later] == age[starts] + ahead
            errors[later[inside]] = rows.obs[later[inside]] - expected[inside]
        errors[~rows.scored] = np.nan
        level = np.where(self._follows, np.where(rows.known, rows.obs, np.nan), errors)
        return Residuals(np.stack([level, errors], 1), rows.first)
