"""What the delays in an animation or a video say of its frame rate, and of frames that were merged."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

GIF_TICK_MS = 10
_JITTER = 0.2  # the share by which a camera's delays vary at a steady rate


class Timing(NamedTuple):
    delays: Float[np.ndarray, " stored"]  # how long each stored frame is shown, in ms
    repeats: Int[np.ndarray, " stored"]  # how many frames of the clip each stored one stands for
    period: float | None  # ms from one frame of the clip to the next; None if the delays fit no steady rate
    tick: float  # ms to which the file's writer may have rounded the period; 0 for a video


def from_delays(delays: Float[np.ndarray, " stored"], tick: float, max_frames: int) -> Timing | None:
    """Encoders merge equal frames into one that lasts longer, and round delays. None if there are none."""
    # The last delay says nothing of the rate: it is often a pause before the loop, or a placeholder.
    inner = delays[:-1]
    if not inner.any():
        return None
    unsteady = Timing(delays, np.ones(len(delays), int), None, tick)
    if inner.min() <= 0:
        return unsteady
    slack = max(tick, _JITTER * inner.min())
    period = float(inner[inner <= inner.min() + slack].mean())
    is_single = delays <= inner.min() + slack
    repeats = np.where(is_single, 1, np.rint(delays / period)).astype(int)
    if np.abs(inner - period * repeats[:-1]).max() > slack or repeats.sum() > max_frames:
        return unsteady
    return Timing(delays, repeats, period, tick)


def repeats_for(timing: Timing, count: int) -> Int[np.ndarray, " stored"] | None:
    """The repeats if the delays are those of `count` evenly spaced frames, rounded and merged."""
    period = timing.delays.sum() / count
    repeats = np.diff(np.rint(np.cumsum(timing.delays) / period), prepend=0).astype(int)
    if repeats.min() < 1 or np.abs(timing.delays - period * repeats).max() > 0.9 * timing.tick:
        return None
    # Unless both hold, the file has a lower frame rate and no merged frames.
    is_merged = np.gcd.reduce(repeats) == 1
    follows_delays = len(set(zip(timing.delays, repeats, strict=True))) == len(set(timing.delays))
    return repeats if is_merged and follows_delays else None
