"""Picks the frames of two clips that show the same moments, or refuses a pair in which that is unclear."""

from typing import NamedTuple

import numpy as np

from wmplan.core.errors import InputError
from wmplan.evaluation.video.clip import MIN_FRAMES, Clip, Pair, resized
from wmplan.evaluation.video.timing import GIF_TICK_MS, repeats_for

_RATE_TOLERANCE = 0.002  # 29.97 frames a second count as 30
_MAX_STRIDE = 5  # of the slower clip, so that 25 and 30 frames a second still meet
_CLEARLY_CLOSER = 0.7  # a ratio of squared errors
_THUMBNAIL = 32  # pixels
_WAY_OUT = (
    "Give the true rates with --generated-fps and --reference-fps, or one number for both to compare frame "
    "by frame."
)


class Rates(NamedTuple):
    """Frames a second as the user gives them. They overrule those in the files."""

    generated: float | None = None
    reference: float | None = None


class Synchronised(NamedTuple):
    pair: Pair  # whose clips may still differ in length
    is_thinned: bool = False  # whether frames were left out because the rates differ


class _Period(NamedTuple):
    ms: float
    tick: float  # as in `Timing`

    def __str__(self) -> str:
        return f"{1000 / self.ms:.4g}"


def synchronised(pair: Pair, rates: Rates) -> Synchronised:
    generated, reference = pair.generated, pair.reference
    own = _period(generated, rates.generated)
    real = _period(reference, rates.reference)
    for clip in pair.alternatives:
        other = _period(clip, rates.generated)
        if own and other and _strides(own, other) != (1, 1):
            raise InputError(
                f"the generated clip has {own} frames a second and an alternative {other}. Save them at one "
                "rate, or give the true one with --generated-fps."
            )
    is_given = rates != Rates()
    same_rate = own and real and _strides(own, real) == (1, 1)
    if same_rate and len(generated.frames) == len(reference.frames):
        return Synchronised(pair)
    if not is_given and _is_animated_copy(generated, reference):
        return Synchronised(pair._replace(generated=_as_stored(generated), reference=_as_stored(reference)))
    if same_rate:
        return Synchronised(_merged_to_equal_length(pair) or pair)
    if own and real:
        return Synchronised(_thinned(pair, own, real, is_given), is_thinned=True)
    if is_given:
        raise InputError("one clip states no steady rate. Give both --generated-fps and --reference-fps.")
    if generated.timing and reference.timing:
        return Synchronised(_with_unsteady_rate(pair))
    return Synchronised(_without_rate(pair))


def _period(clip: Clip, given_rate: float | None) -> _Period | None:
    if given_rate:
        return _Period(1000 / given_rate, 0)
    if clip.timing and clip.timing.period:
        return _Period(clip.timing.period, clip.timing.tick)
    return None


def _strides(one: _Period, other: _Period) -> tuple[int, int] | None:
    """The fewest frames of each clip that last equally long, or None if the two seldom meet."""
    slow, fast = sorted([one, other], reverse=True)
    rounding = 0.9 * max(one.tick, other.tick)  # just under one tick, so that a whole tick is a difference
    for slow_stride in range(1, _MAX_STRIDE + 1):
        span = slow_stride * slow.ms
        fast_stride = round(span / fast.ms)
        if abs(span - fast_stride * fast.ms) <= max(rounding, _RATE_TOLERANCE * span):
            return (slow_stride, fast_stride) if slow is one else (fast_stride, slow_stride)
    return None


def _thinned(pair: Pair, own: _Period, real: _Period, is_given: bool) -> Pair:
    """Only the moments that both clips show are kept, since a frame from nearby would count as an error."""
    rates = f"the generated clip has {own} frames a second and the reference {real}"
    if not is_given and len(pair.generated.frames) == len(pair.reference.frames):
        raise InputError(f"{rates}, yet they have equally many frames, so one rate may be wrong. {_WAY_OUT}")
    too_few = f"{rates}, so they show too few of the same moments. Convert them to one rate. {_WAY_OUT}"
    if not (strides := _strides(own, real)):
        raise InputError(too_few)
    generated = pair.generated.select(slice(None, None, strides[0]))
    reference = pair.reference.select(slice(None, None, strides[1]))
    lengths = [len(generated.frames), len(reference.frames)]
    # A GIF's delays fit many rates, so the lengths have to confirm the ratio.
    if max(own.tick, real.tick) >= GIF_TICK_MS and (min(strides) > 1 or lengths[0] != lengths[1]):
        raise InputError(f"{rates}, but a GIF rounds its delays to {GIF_TICK_MS} ms. {_WAY_OUT}")
    if min(lengths) < MIN_FRAMES:
        raise InputError(too_few)
    alternatives = [clip.select(slice(None, None, strides[0])) for clip in pair.alternatives]
    return Pair(pair.name, generated, reference, alternatives)


def _as_stored(clip: Clip) -> Clip:
    """Without the repeats that were read from the delays."""
    return clip.select(np.cumsum(clip.timing.repeats) - 1) if clip.timing else clip


def _is_animated_copy(one: Clip, other: Clip) -> bool:
    """An animation's delays are often chosen for display, so they count for less than identical frames."""
    if not any(clip.timing and clip.timing.tick for clip in (one, other)):
        return False
    stored = _as_stored(one).frames
    return len(stored) >= MIN_FRAMES and np.array_equal(stored, _as_stored(other).frames)


def _with_unsteady_rate(pair: Pair) -> Pair:
    """Both clips have times, and these must agree frame by frame."""
    timings = [clip.timing for clip in (pair.generated, pair.reference) if clip.timing]
    length = min(len(timing.delays) for timing in timings)
    own, real = (np.cumsum(timing.delays[: length - 1]) for timing in timings)
    if length < MIN_FRAMES or np.abs(own - real).max() > max(1, *(timing.tick for timing in timings)):
        raise InputError(f"the frames come at uneven times, which differ between the two clips. {_WAY_OUT}")
    return pair._replace(generated=_as_stored(pair.generated), reference=_as_stored(pair.reference))


def _without_rate(pair: Pair) -> Pair:
    """One clip has no times, as an array or a folder of images, so frames are paired in their order."""
    generated, reference = pair.generated, pair.reference
    if len(generated.frames) == len(reference.frames):
        return pair
    stored = pair._replace(generated=_as_stored(generated), reference=_as_stored(reference))
    if len(stored.generated.frames) == len(stored.reference.frames):
        return stored
    if restored := _merged_to_equal_length(pair):
        return restored
    lengths = (
        f"the generated clip has {len(generated.frames)} frames and the reference {len(reference.frames)}"
    )
    for timing in generated.timing, reference.timing:
        if timing and (timing.period is None or np.median(timing.repeats) > 1):
            raise InputError(f"{lengths}; one has uneven delays and the other no frame rate. {_WAY_OUT}")
    if _fits_better_stretched(*sorted([generated.frames, reference.frames], key=len)):
        raise InputError(f"{lengths}, and they seem to show one span of time at two frame rates. {_WAY_OUT}")
    return pair


def _merged_to_equal_length(pair: Pair) -> Pair | None:
    """Short, rounded delays leave open how many frames were merged. The other clip's length may settle it."""

    def restored(clip: Clip, other: Clip) -> Clip | None:
        if not clip.timing or (repeats := repeats_for(clip.timing, len(other.frames))) is None:
            return None
        return _as_stored(clip).select(np.arange(len(repeats)).repeat(repeats))

    if generated := restored(pair.generated, pair.reference):
        return pair._replace(generated=generated)
    if reference := restored(pair.reference, pair.generated):
        return pair._replace(reference=reference)
    return None


def _fits_better_stretched(short: np.ndarray, long: np.ndarray) -> bool:
    """Whether `short` is more like the whole of `long` than like its start. This only ever refuses a pair."""
    short, long = (resized(frames, _THUMBNAIL, _THUMBNAIL).astype(np.float32) for frames in (short, long))

    def error(positions: np.ndarray) -> float:
        return float(np.mean((short - long[np.rint(positions).astype(int)]) ** 2))

    # Try both ways to stretch a clip: equal durations, and aligned last frames.
    stretched = min(
        error(np.linspace(0, len(long), len(short), endpoint=False)),
        error(np.linspace(0, len(long) - 1, len(short))),
    )
    return stretched < _CLEARLY_CLOSER * error(np.arange(len(short)))
