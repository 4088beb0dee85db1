"""Open-loop forecasts of a log's rows, and their errors."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from jaxtyping import Bool, Float, Int

from wmplan import metrics
from wmplan.monitoring.results import ForecastErrors
from wmplan.monitoring.series import Residuals, Series, ages, segment_starts

MAX_HORIZON = 500
ERROR_PATHS = 64
MEMBERS = 16  # samples behind a CRPS
_MAX_STARTS = 256
_MAX_CELLS = 2**20  # of the histories in one call


class Predicts(Protocol):
    """The contract of docs/assess.md, on standardised rows. With `clock`, the last action is the time."""

    @property
    def context(self) -> int: ...
    @property
    def clock(self) -> bool: ...
    def predict(self, obs: np.ndarray, actions: np.ndarray, plans: np.ndarray) -> Mapping[str, Any]: ...


class Forecaster(Predicts, Protocol):
    @property
    def settle(self) -> int:
        """The rows at the start of a segment for which it has too little history."""

    def residuals(self, rows: Series) -> Residuals: ...


def actions_for(model: Predicts, series: Series) -> Float[np.ndarray, "n a"]:
    return np.c_[series.commands, series.clock] if model.clock else series.commands


def history(begins: np.ndarray, starts: Int[np.ndarray, " n"], context: int) -> Int[np.ndarray, "n context"]:
    """The rows up to each start, padded with the first row of its segment. `begins` is `segment_starts`."""
    return np.maximum(starts[:, None] + np.arange(1 - context, 1), begins[starts, None])


def after(series: Series, starts: Int[np.ndarray, " n"], horizon: int) -> Int[np.ndarray, "n horizon"]:
    return np.minimum(starts[:, None] + np.arange(1, horizon + 1), len(series.first) - 1)


def forecast(
    model: Predicts, series: Series, starts: Int[np.ndarray, " n"], horizon: int
) -> Float[np.ndarray, "n h c"]:
    """The rows after each start, given their commands."""
    inputs = actions_for(model, series)
    size = max(_MAX_CELLS // ((model.context + horizon) * (series.obs.shape[1] + inputs.shape[1])), 1)
    parts = [np.zeros((0, horizon, series.obs.shape[1]), np.float32)]
    begins = segment_starts(series.first)
    for some in np.split(starts, range(size, len(starts), size)) if len(starts) else ():
        past = history(begins, some, model.context)
        plans = inputs[after(series, some, horizon)][:, None]
        parts.append(model.predict(series.obs[past], inputs[past], plans)["obs"][:, 0])
    return np.concatenate(parts)


def reached(
    series: Series, usable: Bool[np.ndarray, " n"], starts: np.ndarray, horizon: int
) -> Bool[np.ndarray, "starts horizon"]:
    """Whether each forecast row exists, is usable, and lies in the segment of its start."""
    later = after(series, starts, horizon)
    segment = segment_starts(series.first)
    exists = later - starts[:, None] == np.arange(1, horizon + 1)
    return exists & usable[later] & (segment[later] == segment[starts, None])


def sampled_starts(
    series: Series, usable: Bool[np.ndarray, " n"], rng: np.random.Generator, count: int
) -> np.ndarray:
    candidates = np.flatnonzero(usable[:-1] & usable[1:] & ~series.first[1:])
    return np.sort(rng.choice(candidates, min(count, len(candidates)), replace=False))


def error_paths(model: Forecaster, rows: Series, horizon: int, seed: int) -> Float[np.ndarray, "paths h c"]:
    """Samples of the error at each horizon. One that no segment reaches repeats the one before."""
    usable = ages(rows.first) >= model.settle - 1
    starts = sampled_starts(rows, usable, np.random.default_rng(seed), ERROR_PATHS)
    errors = rows.obs[after(rows, starts, horizon)] - forecast(model, rows, starts, horizon)
    paths = np.zeros((ERROR_PATHS, *errors.shape[1:]), np.float32)
    for h, valid in enumerate(reached(rows, usable, starts, horizon).T):
        paths[:, h] = np.resize(errors[valid, h], paths[:, h].shape) if valid.any() else paths[:, h - 1]
    return paths


def _samples(points: Float[np.ndarray, "n h c"], paths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """[n h c members] samples: each forecast plus error `paths`, whose last step is repeated if need be."""
    steps = np.minimum(np.arange(points.shape[1]), paths.shape[1] - 1)
    # The unused first draw keeps the random stream, and so the CRPS that a log has always had.
    draws = rng.integers(len(paths), size=(len(points), 1 + MEMBERS))[:, 1:]
    return points[..., None] + np.moveaxis(paths[:, steps][draws], 1, -1)


def forecast_errors(
    model: Any, rows: Series, usable: np.ndarray, horizon: int, paths: np.ndarray | None, change: np.ndarray
) -> ForecastErrors | None:
    """Over the `usable` rows. Without error `paths`, the model draws the samples. `change` scales MASE."""
    rng = np.random.default_rng(0)
    usable = usable & rows.known.all(1)
    if not len(starts := sampled_starts(rows, usable, rng, _MAX_STARTS)):
        return None
    points = forecast(model, rows, starts, horizon)
    samples = model.sample(rows, starts, horizon, rng) if paths is None else _samples(points, paths, rng)
    later = after(rows, starts, horizon)
    valid = reached(rows, usable, starts, horizon)
    errors = ForecastErrors(horizon=[], forecasts=[], mase=[], persistence_mase=[], crps=[])
    for h in np.flatnonzero(np.cumprod(valid.any(0))):
        used = valid[:, h]
        truth = rows.obs[later[used, h]]
        errors["horizon"].append(int(h + 1))
        errors["forecasts"].append(int(used.sum()))
        errors["mase"].append(float(np.nanmean(metrics.mase(truth, points[used, h], change))))
        errors["persistence_mase"].append(
            float(np.nanmean(metrics.mase(truth, rows.obs[starts[used]], change)))
        )
        errors["crps"].append(float(metrics.crps(truth, samples[used, h]).mean()))
    return errors
