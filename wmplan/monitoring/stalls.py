"""Alarms for a sensor that stalls: it freezes at one value, or its cells go empty.

A stalled sensor is easy to forecast, so its residuals raise no alarm. This check counts rows instead.
"""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from jaxtyping import Bool, Float, Int
from msgspec import Meta, Struct

from wmplan.monitoring.alarms import MULTIPLES, Alarms
from wmplan.monitoring.series import Series, ages

_MIN_LIMIT = 50  # rows
_MARGIN = 3  # a limit is at least this many times the longest pause in the training rows
_TAIL_PAUSES = 10  # the longest ones, which show how fast longer pauses become rarer
_TAIL_SCALES = 15  # in an exponential tail, e^-15 of the long pauses reach this far past the longest
_MIN_CHANGES = 20  # fewer say too little of how long a sensor may hold its value
_MIN_LARGE_CHANGES = 0.05  # the share of changes that must exceed one step of the sensor's resolution
_REST_ROWS = 10

_Limit = Annotated[float, Meta(gt=0)]


class StallLimits(Struct):
    """The longest pauses that are normal for one sensor, in rows. None is no limit."""

    empty: _Limit | None = None
    frozen: _Limit | None = None
    rests: list[float] = []  # values that it may hold for any time, such as a flow of 0


def _held(series: Series, channel: int) -> Float[np.ndarray, " n"]:
    """Each row's latest reading, which is NaN before the first one."""
    known = series.known[:, channel]
    readings = np.r_[np.nan, series.obs[known, channel]]
    return readings[np.cumsum(known)]


def _empty_rows(known: Bool[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
    """For each row, how many empty cells in a row end there."""
    return ages(np.r_[True, known])[1:]


def _frozen_rows(held: Float[np.ndarray, " n"], rests: list[float]) -> Int[np.ndarray, " n"]:
    """For each row, the rows since the value last changed, or 0 at a resting value."""
    changed = np.r_[True, held[1:] != held[:-1]]
    return ages(changed | np.isin(held, rests))


def _limit(paused: Int[np.ndarray, " n"]) -> float:
    """`paused` counts up through each pause of the training rows, and is 0 between them."""
    ends = np.r_[paused[1:] == 0, True]
    lengths = np.sort(np.r_[np.zeros(_TAIL_PAUSES + 1), paused[ends]])
    longest = lengths[-1]
    tail_scale = lengths[-_TAIL_PAUSES:].mean() - lengths[-_TAIL_PAUSES - 1]
    return float(max(_MIN_LIMIT, _MARGIN * longest, longest + _TAIL_SCALES * tail_scale))


def _is_lively(readings: Float[np.ndarray, " m"]) -> bool:
    """False for a sensor that seldom changes, or only by one step of its resolution: it may stand still."""
    changes = np.abs(np.diff(readings))
    changes = changes[changes > 0]
    if len(changes) < _MIN_CHANGES:
        return False
    return bool((changes > 1.5 * changes.min()).mean() >= _MIN_LARGE_CHANGES)


def fit_limits(healthy: Series, channel: int) -> StallLimits:
    """From the training rows, in the log's own units."""
    known = healthy.known[:, channel]
    readings = healthy.obs[known, channel]
    empty = _limit(_empty_rows(known))
    if not _is_lively(readings):
        return StallLimits(empty)
    # A sensor stands still at zero while its machine is off, and at an end of its range while saturated.
    repeated = set(readings[_frozen_rows(readings, []) >= _REST_ROWS].tolist())
    rests = sorted(repeated & {0.0, float(readings.min()), float(readings.max())})
    return StallLimits(empty, _limit(_frozen_rows(_held(healthy, channel), rests)), rests)


def find_stalls(limits: Sequence[StallLimits], series: Series) -> Alarms:
    """The score is the longest pause as a share of its limit. A pause goes on across a gap in time."""
    score = np.zeros(len(series.first), np.float32)
    stalled = np.zeros(series.obs.shape, bool)
    for channel, limit in enumerate(limits):
        empty = _empty_rows(series.known[:, channel]) / (limit.empty or np.inf)
        frozen = _frozen_rows(_held(series, channel), limit.rests) / (limit.frozen or np.inf)
        share = np.maximum(empty, frozen, dtype=np.float32)
        stalled[:, channel] = share > 1
        score = np.maximum(score, share)
    return Alarms(score, score[:, None] > np.array(MULTIPLES), stalled)


def without_stalls(series: Series, stalls: Alarms) -> Series:
    """Marks stalled cells as empty, so that nothing is learned or predicted from them.

    `stalls` covers the last rows of `series`.
    """
    known = series.known.copy()
    known[len(known) - len(stalls.channels) :] &= ~stalls.channels
    return series._replace(known=known)


def either(alarms: Alarms, stalls: Alarms) -> Alarms:
    """In alarm where either is. `alarms` may have the default threshold alone."""
    raised = stalls.raised if alarms.raised.shape[1] > 1 else stalls.on[:, None]
    score = np.maximum(alarms.score, stalls.score)
    return Alarms(score, alarms.raised | raised, alarms.channels | stalls.channels)
