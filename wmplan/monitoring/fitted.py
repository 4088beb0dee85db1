"""A monitor: what was learned from the healthy rows, and how it is applied to a log."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from wmplan.monitoring import forecasts
from wmplan.monitoring.alarms import Alarms, above, raise_alarms
from wmplan.monitoring.baselines import Autoregression, Hotelling
from wmplan.monitoring.budget import Budget
from wmplan.monitoring.calibration import Calibration
from wmplan.monitoring.models.default import Structural
from wmplan.monitoring.models.predicting import Probed
from wmplan.monitoring.moving_sums import SumLimits
from wmplan.monitoring.results import ForecastErrors
from wmplan.monitoring.series import Columns, Residuals, Series
from wmplan.monitoring.stalls import StallLimits, either, find_stalls, without_stalls


class Learned(NamedTuple):
    """Saved arrays are named after these fields and the nested ones, so none may be renamed."""

    mean: Float[np.ndarray, " c+a"]
    std: Float[np.ndarray, " c+a"]
    change: Float[np.ndarray, " c"]  # the mean absolute step, which is the scale of MASE
    errors: Any  # [paths h c] of forecasts of the training rows; None if the model draws its own samples
    calibration: Calibration | SumLimits
    no_model: Calibration | SumLimits
    hotelling: Hotelling
    autoregression: Autoregression
    probed: Probed | None = None  # of a model that is known only by its `predict`
    params: Any = None  # of a world model that was trained here


class Watched(NamedTuple):
    rows: Series  # the whole log, standardised
    surprise: Float[np.ndarray, "n c"]
    alarms: dict[str, Alarms]  # by detector

    @property
    def own(self) -> Alarms:
        return self.alarms["world_model"]


class Monitor(NamedTuple):
    columns: Columns
    name: str  # of the model
    model: forecasts.Forecaster
    learned: Learned
    stall_limits: tuple[StallLimits, ...]  # for each channel
    budget: Budget | None
    warnings: tuple[str, ...] = ()
    rule: Callable[[Any, Residuals, bool], Alarms] = raise_alarms

    @property
    def has_cycle(self) -> bool:
        channels = self.model.channels if isinstance(self.model, Structural) else []
        return any(fit.cycle for channel in channels for fit in channel.regressions)

    def describe(self) -> dict[str, str]:
        names = self.columns.channels + self.columns.actions
        return self.model.describe(names) if isinstance(self.model, Structural) else {}

    def standardised(self, series: Series) -> Series:
        return series.standardised(self.learned.mean, self.learned.std)

    def surprise(self, residuals: Residuals) -> Float[np.ndarray, "n c"]:
        """Each one-step error, divided by its spread in the training rows."""
        return np.nan_to_num(residuals.values[:, -1] / self.learned.calibration.spread, copy=False)

    def watch(self, series: Series, start: int, with_curve: bool = False) -> Watched:
        """The surprise and the alarms are of the rows from `start` on. Earlier rows are history."""
        whole = self.standardised(series)
        history = min(self.model.context, start) if self.model.settle else 0
        stalls = find_stalls(self.stall_limits, series.part(start))
        with_history = without_stalls(whole.part(start - history), stalls)
        rows = with_history.part(history)
        residuals = Residuals(self.model.residuals(with_history).values[history:], rows.first)
        surprise = self.surprise(residuals)
        own = self.rule(self.learned.calibration, residuals, with_curve)
        del residuals  # the largest array of all
        alarms = {
            "world_model": either(own, stalls),
            "no_model": either(self.rule(self.learned.no_model, rows.as_residuals(), with_curve), stalls),
            "autoregression": above(self.learned.autoregression.score(rows)),
            "hotelling_t2": above(self.learned.hotelling.score(rows)),
            "always_alarm": above(np.full(len(rows.first), np.inf)),
        }
        return Watched(whole, surprise, alarms)

    def forecast_errors(self, rows: Series, usable: np.ndarray, horizon: int) -> ForecastErrors | None:
        """Over those of the standardised `rows` that are `usable`."""
        learned = self.learned
        return forecasts.forecast_errors(self.model, rows, usable, horizon, learned.errors, learned.change)
