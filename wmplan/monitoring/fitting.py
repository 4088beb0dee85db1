"""Fits a monitor on healthy rows."""

from typing import NamedTuple

import numpy as np

from wmplan.models.outside.user_code import as_bad_input
from wmplan.monitoring.baselines import Autoregression, Hotelling
from wmplan.monitoring.budget import Budget, within
from wmplan.monitoring.calibration import NEVER, Calibration, calibrate
from wmplan.monitoring.fitted import Learned, Monitor
from wmplan.monitoring.forecasts import error_paths
from wmplan.monitoring.models.choice import DEFAULT, Choice
from wmplan.monitoring.models.cycles import DAY
from wmplan.monitoring.models.default import Structural
from wmplan.monitoring.models.predicting import Predicting, probe
from wmplan.monitoring.models.trained import Trained
from wmplan.monitoring.series import Columns, Residuals, Series
from wmplan.monitoring.stalls import StallLimits, fit_limits

_EXTRAPOLATED = "its training rows are too few to show that rate of false alarms, so the limits extrapolate."


class Settings(NamedTuple):
    model: Choice = Choice(DEFAULT)
    horizon: int = 20
    seed: int = 0
    period: float | None = None  # of a cycle, in the units of the clock; by default a day, if there are times
    budget: Budget | None = None
    silent: tuple[int, ...] = ()  # channels that a model reads, but that never alarm


def fit(columns: Columns, healthy: Series, settings: Settings = Settings()) -> Monitor:  # noqa: B008
    both = np.hstack([healthy.obs, healthy.commands])
    mean = np.nanmean(both, 0)
    std = np.nanstd(both, 0)
    std[std <= 1e-12 * np.abs(mean)] = 1
    rows = healthy.standardised(mean, std)
    model: Structural | Predicting
    probed = params = None
    if settings.model.name == DEFAULT:
        period = settings.period or (DAY if columns.step else 0)
        model, residuals = Structural.fit(rows, period, columns.step or 1)
    else:
        made = settings.model.make(mean, std, len(columns.channels), len(both))
        if isinstance(made.model, Trained):
            made.model.fit(rows, settings.seed)
            params = made.model.params
        with as_bad_input():
            probed = probe(made.model, rows, made.needed)
        model = Predicting(made.model, made.stride, probed)
        residuals = model.residuals(rows)
    calibration, extrapolated = _limits(residuals, columns.step, settings)
    changes = np.abs(np.diff(rows.obs, axis=0) * rows.scored[1:])
    learned = Learned(
        mean,
        std,
        changes.sum(0, np.float64) / np.maximum(rows.scored.sum(0), 1),
        error_paths(model, rows, settings.horizon, settings.seed),
        calibration,
        _limits(rows.as_residuals(), columns.step, settings)[0],
        Hotelling.fit(rows),
        Autoregression.fit(rows),
        probed,
        params,
    )
    channels = range(len(columns.channels))
    stall_limits = tuple(StallLimits() if i in settings.silent else fit_limits(healthy, i) for i in channels)
    notes = [_EXTRAPOLATED] if extrapolated else []
    for i in np.flatnonzero((calibration.limit >= np.float32(NEVER)).all((0, 1))):
        if i not in settings.silent:
            notes.append(f"{columns.channels[i]!r} has too few rows to forecast, and never alarms.")
    return Monitor(columns, settings.model.name, model, learned, stall_limits, settings.budget, tuple(notes))


def _limits(residuals: Residuals, step: float | None, settings: Settings) -> tuple[Calibration, bool]:
    """Also returns whether they extrapolate."""
    residuals.values[..., list(settings.silent)] = np.nan
    if settings.budget:
        return within(settings.budget, residuals, step)
    return calibrate(residuals, step), False
