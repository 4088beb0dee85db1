"""Sets the alarm rule's limits from the residuals of healthy rows. docs/monitor.md gives the reasons."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from wmplan.monitoring.series import Residuals, independent_samples, moving_average

RATES = np.array([1, 1 / 5, 1 / 20])  # of moving averages that are as noisy as means of 1, 9 and 39 rows
REFERENCE = 0.5  # the time constant of the reference, in lengths of the training rows
SPIKE = 4.0  # caps a magnitude, so that one spike does not look like a noisier sensor
DRIFTING = 1.4  # a level drifts if its limits are widened by more, which means under 19 independent samples
NEVER = 1e20  # a limit that nothing reaches
_LIMITS = np.array([6.5, 8, 5.2])  # for each rate, in standard deviations
_SKEW = 1.15  # widens the limits of a magnitude, whose upper tail is long
_MARGIN = 1.25  # a limit is also this many times the largest value in the training rows
_FEW = 12  # the limits of a level are doubled if the training rows hold this many independent samples of it
_MAX_WIDENING = 5
_SHORT = 300  # with this many training rows, the limits of a drifting channel's one-step error may double
_OFF_DELAY = 60  # seconds
_OFF_DELAY_ROWS = (20, 46)  # its least and its most
_FLOOR = 1e-4  # of any spread, in training standard deviations


class Calibration(NamedTuple):
    """The state after training. The signals are the residuals, and the last one's magnitude."""

    spread: Float[np.ndarray, " c"]  # of the last kind of residual around its own short average
    reference: Float[np.ndarray, "signals c"]
    drift: Float[np.ndarray, "signals c"]  # the mean square distance by which the reference lags
    widening: Float[np.ndarray, "signals c"]  # of the limits, where the training rows show too little
    variance: Float[np.ndarray, "rates signals c"]  # of each average of a signal minus its reference
    limit: Float[np.ndarray, "rates signals c"]  # in standard deviations
    rows: Float[np.ndarray, ""]  # that were trained on
    off_delay: Float[np.ndarray, ""]  # the rows by which an alarm outlasts a large fault
    multiple: Float[np.ndarray, ""]  # of all limits, which a budget of false alarms sets

    @classmethod
    def zeros(cls, kinds: int, c: int) -> "Calibration":
        shapes = [(c,), *[(kinds + 1, c)] * 3, *[(len(RATES), kinds + 1, c)] * 2, (), (), ()]
        return cls._make(np.zeros(shape, np.float32) for shape in shapes)


def levels(kinds: int) -> int:
    """How many of the kinds of residual keep a lasting fault: all but the one-step error, or the only one."""
    return max(kinds - 1, 1)


class _Statistics(NamedTuple):
    reference: float
    drift: float
    widening: float
    variance: np.ndarray
    limit: np.ndarray


def _deviations(signal: Float[np.ndarray, " n"], rate: float) -> tuple[float, np.ndarray]:
    """A moving average's last value, and each value's distance from the one before. NaNs are left out."""
    signal = signal[~np.isnan(signal)].astype(float)
    mean = signal.mean() if len(signal) else 0.0
    average = moving_average(np.r_[mean, signal], rate, mean)
    return average[-1], signal - average[:-1]


def _statistics(signal: Float[np.ndarray, " n"], rate: float, skew: float = 1) -> _Statistics:
    """Runs the rule without alarms over one signal."""
    reference, deviation = _deviations(signal, rate)
    if len(deviation) < _FEW:
        return _Statistics(0, 0, np.nan, np.ones(len(RATES)), np.full(len(RATES), NEVER))
    averages = np.array([moving_average(deviation, each) for each in RATES])
    # A few hundred rows can make an average look steadier than that of independent noise.
    independent = np.diff(deviation).var() / 2 * RATES / (2 - RATES)
    variance = np.maximum(np.maximum((averages**2).mean(1), independent), _FLOOR**2)
    return _Statistics(
        reference,
        (moving_average(deviation, 2 * rate) ** 2).mean(),
        min(1 + (_FEW / independent_samples(signal[~np.isnan(signal)])) ** 2, _MAX_WIDENING),
        variance,
        np.maximum(skew * _LIMITS, _MARGIN * np.abs(averages).max(1) / np.sqrt(variance)),
    )


def _channel(residuals: Float[np.ndarray, "kinds n"], rate: float) -> list[np.ndarray]:
    """One channel's fields of a `Calibration`."""
    errors = _deviations(residuals[-1], RATES[1])[1]
    spread = max(np.sqrt((errors**2).sum() / max(len(errors), 1)), _FLOOR)
    signals = [_statistics(signal, rate) for signal in residuals]
    signals.append(_statistics(np.minimum(np.abs(errors) / spread, SPIKE), rate, _SKEW))
    reference, drift, widening, variance, limit = (np.array(x, float).T for x in zip(*signals, strict=True))
    count = levels(len(residuals))
    widening[count:] = np.fmin.reduce(widening[:count], initial=1 + _SHORT / residuals.shape[1])
    if len(residuals) > 1 and not (widening[:count] > DRIFTING).all(where=~np.isnan(widening[:count])):
        limit[-1, -2] = NEVER  # a steady level holds a lasting fault, and this average would outlast it
    return [np.array(spread), reference, drift, np.nan_to_num(widening, nan=1), variance, limit]


def calibrate(residuals: Residuals, step: float | None) -> Calibration:
    """`step` is the time between two rows, in seconds."""
    rows = len(residuals.first)
    off_delay = np.clip(_OFF_DELAY / (step or 1), *_OFF_DELAY_ROWS)
    channels = [_channel(channel, 1 / (REFERENCE * rows)) for channel in residuals.values.T]
    fields = (np.stack(field, -1) for field in zip(*channels, strict=True))
    return Calibration._make(np.asarray(x, np.float32) for x in (*fields, rows, off_delay, 1))
