"""Episodes in brief. Playing their actions again shows whether an env is still the same."""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from itertools import compress
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from wmplan.core.episode import Episode, Step
from wmplan.core.protocols import HostEnvs
from wmplan.rollout.script import play_scripts

# A row holds two weighted sums of the observation, of its entries and of their sizes, and then these.
_SIGNALS = ("reward", "success", "cost", "safety_cost", "clearance", "terminated", "truncated")
_OBS, _OBS_SIZE, _REWARD, _SUCCESS, _COST = range(5)
_ROUNDING = 1e-5
_IMAGE_ROUNDING = 1e-3
_OLDEST_STEPS = 500  # kept of an untrained agent, which goes where a trained one does not
_NEWEST_STEPS = 1500


class Recording(NamedTuple):
    seed: int
    actions: Float[np.ndarray, "t a"]
    rows: Float[np.ndarray, "t+1 columns"]

    @classmethod
    def of(cls, episode: Episode) -> "Recording":
        # A budget may have cut the last step of an unfinished episode short.
        length = episode.length if episode.rows.done[-1] else episode.length - 1
        return cls(episode.seed, episode.actions[1 : length + 1], _in_brief(episode.rows)[: length + 1])


class Match(Enum):
    SAME = auto()
    UNCLEAR = auto()  # rounding or noise led an episode another way, after which it shows nothing
    CHANGED = auto()


def most_telling(recordings: Sequence[Recording]) -> list[Recording]:
    """Of recordings in the order of play: the oldest, the newest, and those with rare events."""
    if not recordings:
        return []
    lengths = np.array([len(recording.actions) for recording in recordings])
    steps_before = lengths.cumsum() - lengths
    steps_after = lengths.sum() - lengths.cumsum()
    kept = (steps_before < _OLDEST_STEPS) | (steps_after < _NEWEST_STEPS)
    returns = [recording.rows[:, _REWARD].sum() for recording in recordings]
    kept[[np.argmin(returns), np.argmax(returns)]] = True
    for column in _SUCCESS, _COST:
        with_event = np.flatnonzero([(recording.rows[:, column] == 1).any() for recording in recordings])
        kept[with_event[-1:]] = True
    return list(compress(recordings, kept))


def replay(envs: HostEnvs, recordings: Sequence[Recording], repeat: int) -> Match:
    """Whether `envs` answer the recorded seeds and actions as they did then."""
    found = Match.SAME
    rounding = _IMAGE_ROUNDING if envs.spec.image else _ROUNDING
    for recording, now in zip(recordings, _played(envs, recordings, repeat), strict=True):
        match = _compare(recording.rows, now, rounding)
        if match is Match.CHANGED:
            [again] = _played(envs, [recording], repeat)
            if _compare(now, again, rounding) is not Match.CHANGED:  # or else the env is only noisy
                return Match.CHANGED
        if match is not Match.SAME:
            found = Match.UNCLEAR
    return found


def _played(envs: HostEnvs, recordings: Iterable[Recording], repeat: int) -> Iterator[np.ndarray]:
    for steps in play_scripts(envs, [(own.seed, own.actions) for own in recordings], repeat):
        yield _in_brief(Step(*(np.stack(column) for column in zip(*steps, strict=True))))


def _in_brief(rows: Step) -> Float[np.ndarray, "rows columns"]:
    weights = 0.5 + (0.618 * np.arange(rows.obs.shape[1])) % 1  # unequal, so that order matters
    sums = np.array([[(obs * weights).sum(), (np.abs(obs) * weights).sum()] for obs in rows.obs])
    return np.column_stack([sums, *(getattr(rows, name) for name in _SIGNALS)])


def _compare(then: np.ndarray, now: np.ndarray, obs_rounding: float) -> Match:
    """Only the first row that differs counts, since chaos makes any difference large in time."""
    for before, after in zip(then, now, strict=False):  # an episode that ends sooner differs in its flags
        if not np.array_equal(before, after, equal_nan=True):
            allowed = _ROUNDING * (1 + np.nan_to_num(np.abs(before)))
            allowed[[_OBS, _OBS_SIZE]] = obs_rounding * (1 + before[_OBS_SIZE])
            is_rounding = np.isclose(before, after, rtol=0, atol=allowed, equal_nan=True).all()
            return Match.UNCLEAR if is_rounding else Match.CHANGED
    return Match.SAME if len(then) == len(now) else Match.CHANGED
