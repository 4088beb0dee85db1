"""Open-loop forecasts of a log's rows, and their errors."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np
from jaxtyping import Bool, Float, Int

from wmplan import metrics
from wmplan.monitoring.results import ForecastErrors
from wmplan.monitoring.series import Residuals, Series, segment_starts

MEMBERS, MAX_STARTS = 16, 256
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
    parts, begins = [np.zeros((0, horizon, series.obs.shape[1]), np.float32)], segment_starts(series.first)
    for some in np.split(starts, range(size, len(starts), size)) if len(starts) else ():
        past = history(begins, some, model.context)
        plans = inputs[after(series, some, horizon)][:, None]
        parts.append(model.predict(series.obs[past], inputs[past], plans)["obs"][:, 0])
    return np.concatenate(parts)


def reached(
    series: Series, usable: Bool[np.ndarray, " n"], starts: np.ndarray, horizon: int
) -> Bool[np.ndarray, "starts horizon"]:
    """Whether each forecast row exists, is usable, and lies in the segment of its start."""
    later, segment = after(series, starts, horizon), segment_starts(series.first)
    exists = later - starts[:, None] == np.arange(1, horizon + 1)
    return exists & usable[later] & (segment[later] == segment[starts, None])


def sampled_starts(
    series: Series, usable: Bool[np.ndarray, " n"], rng: np.random.Generator, count: int
) -> np.ndarray:
    candidates = np.flatnonzero(usable[:-1] & usable[1:] & ~series.first[1:])
    return np.sort(rng.choice(candidates, min(count, len(candidates)), replace=False))


def forecast_errors(
    ensemble: Callable[[np.ndarray, np.random.Generator], Float[np.ndarray, "n h c 1+members"]],
    series: Series,
    usable: Bool[np.ndarray, " n"],
    change: Float[np.ndarray, " c"],
) -> ForecastErrors | None:
    """Errors over `usable` rows. For some starts, `ensemble` gives the point forecast and then samples."""
    rng, usable = np.random.default_rng(0), usable & series.known.all(1)
    if not len(starts := sampled_starts(series, usable, rng, MAX_STARTS)):
        return None
    paths = ensemble(starts, rng)
    later, valid = after(series, starts, paths.shape[1]), reached(series, usable, starts, paths.shape[1])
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
