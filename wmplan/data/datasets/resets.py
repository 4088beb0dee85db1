"""Where the observations themselves show that the env was reset."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped
from scipy.stats import binom

_BLOCK = 2**20  # numbers compared at once, which bounds the memory
_CHANNELS = 64  # the most channels to inspect, evenly spaced over the observation
_JUMP = 6.0  # in typical one-step changes; a Gaussian step is this large once in 10^11
_LONGEST_PERIOD = 10_000


def discontinuities(
    obs: Shaped[np.ndarray, "n ..."], next_obs: Shaped[np.ndarray, "n ..."]
) -> Bool[np.ndarray, " n"]:
    """The rows whose successor is not the next row's observation. A single NaN is a missing value."""
    found, block = np.zeros(len(obs), bool), max(_BLOCK // max(obs[0].size, 1), 1)
    for start in range(0, len(obs) - 1, block):
        actual = obs[start + 1 : start + 1 + block]
        actual = actual.reshape(len(actual), -1)
        stated = next_obs[start : start + len(actual)].reshape(actual.shape)
        differs = ~(np.isclose(stated, actual, 1e-5, 1e-6) | np.isnan(stated) | np.isnan(actual))
        unknown = np.isnan(stated).all(1) & ~np.isnan(actual).all(1)
        found[start : start + len(actual)] = differs.any(1) | unknown
    return found


def sample_channels(obs: Shaped[np.ndarray, "n ..."]) -> Float[np.ndarray, "n c"]:
    flat = obs.reshape(len(obs), -1)
    with np.errstate(over="ignore"):
        return flat[:, :: max(-(-flat.shape[1] // _CHANNELS), 1)].astype(np.float32)


class Changes(NamedTuple):
    """How far the observation moves from each row to the next."""

    size: Float[np.ndarray, " n"]  # a mean over channels, in units of each channel's usual change
    jumping: Float[np.ndarray, " n"]  # the share of the channels that jump

    @classmethod
    def of(cls, obs: Shaped[np.ndarray, "n ..."]) -> "Changes":
        size, jumping, moving, weights = np.zeros(len(obs)), np.zeros(len(obs)), 0, 0.0
        for channel in sample_channels(obs).T if len(obs) > 1 else ():
            values = np.nan_to_num(channel, posinf=0, neginf=0).astype(float)
            change = np.abs(np.diff(values, append=values[-1]))
            change[np.isnan(channel) | np.roll(np.isnan(channel), -1)] = 0
            # The upper quartile stays clear of the resets, even where episodes are only five rows long.
            if usual := np.quantile(change, 0.75):
                # A reset shows best in the channels that move slowly for their spread.
                weight = min(values.std() / usual, 2.0) ** 4
                size, weights = size + weight * np.minimum(change / usual, 10 * _JUMP), weights + weight
                jumping += change > max(_JUMP * usual, values.std() / 2)
                moving += 1
        return cls(size / (weights or 1), jumping / max(moving, 1))

    def stand_out(self, rows: Int[np.ndarray, " k"]) -> bool:
        """Whether the changes after `rows` are larger than chance would make them."""
        large = self.size > np.quantile(self.size, 0.75)
        unlikely = binom.sf(large[rows].sum() - 1, len(rows), 0.25) < 1e-3
        return bool(
            (unlikely and self.size[rows].mean() > 1.5 * np.delete(self.size, rows).mean())
            or (len(rows) > 1 and (self.jumping[rows] > 0).all())
        )

    def period(self, first: Bool[np.ndarray, " n"]) -> int:
        """The number of rows, counted from an episode's start, after which large changes recur; or 0."""
        inside = ~np.r_[first[1:], True]
        if not inside.any():
            return 0
        position = rows_since(first)[inside] + 1
        large = self.size[inside] > 1.5 * np.quantile(self.size[inside], 0.75)
        rows, hits = np.bincount(position), np.bincount(position, large)
        periods = range(4, min(len(rows), _LONGEST_PERIOD + 1))
        if not periods or not large.any():
            return 0
        tried, found = (np.array([x[period::period].sum() for period in periods]) for x in (rows, hits))
        evidence = np.where(found >= 0.3 * tried, -binom.logpmf(found, tried, large.mean()), 0)
        return periods[evidence.argmax()] if evidence.max() > np.log(1e9) else 0


def rows_since(first: Bool[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
    """0 at the first row of each episode."""
    rows = np.arange(len(first))
    return rows - np.maximum.accumulate(np.where(first, rows, 0))


def jump_warnings(
    name: str,
    changes: Changes,
    first: Bool[np.ndarray, " n"],
    limits_marked: bool,
    where: Callable[[int], str],
    fix: str,
    can_cut: bool = True,
) -> list[str]:
    """Names the jumps inside episodes. They are not cut, as a bounce or a wrapped angle jumps too.

    Where the file marks its time limits, a jump counts only if most channels take part in it.
    """
    inside = ~np.r_[first[1:], True]
    jumps = inside & (changes.jumping > (0.5 if limits_marked else 0))
    regular = ""
    if not limits_marked and (period := changes.period(first)):
        jumps |= inside & ((rows_since(first) + 1) % period == 0)
        regular = f" They come every {period} rows."
        regular += f" data.episode_length={period} cuts the episodes there." * can_cut
    if not jumps.any():
        return []
    return [
        f"{name}: the observation jumps at {jumps.sum():,} place(s) where no episode ends, first after "
        f"{where(int(jumps.argmax()))}, and the jumps are learned as dynamics. If they are resets, {fix}."
        + regular
    ]
