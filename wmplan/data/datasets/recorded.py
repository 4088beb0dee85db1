"""Episodes as a dataset holds them, in the env's own units."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from wmplan.core.errors import InputError

MAX_BYTES = 4 * 10**9  # of arrays, unpacked
SIGNALS = ("success", "collision", "clearance")


class Recorded(NamedTuple):
    obs: Any  # [t+1 ...], or nested dicts of them
    actions: np.ndarray  # [t ...]
    rewards: np.ndarray | None  # [t]
    terminated: bool
    signals: dict[str, np.ndarray]  # [t] each, on arrival
    group: int  # the pieces of an episode that has gaps share one
    where: Callable[[int], str]  # names a step for a message


@dataclass(frozen=True)
class Dataset:
    name: str
    episodes: list[Recorded]
    episodic: bool = True  # false for one long log
    observation_space: Any = None
    action_space: Any = None
    obs_names: list[str] = field(default_factory=list)
    action_names: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{name} holds {size / 1e9:,.1f} GB, and the limit is {MAX_BYTES / 1e9:g} GB.")


class Rows(NamedTuple):
    """D4RL's layout: row t has an observation, the action taken there, and what that action earned."""

    obs: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray | None
    terminals: np.ndarray
    signals: dict[str, np.ndarray]
    next_obs: np.ndarray | None = None

    def episodes(self, first: np.ndarray, groups: np.ndarray, where: Callable[[int], str]) -> list[Recorded]:
        starts = np.flatnonzero(first).tolist()
        spans = zip(starts, [*starts[1:], len(first)], strict=True)
        return [
            self._episode(start, stop, int(groups[start]), where)
            for start, stop in spans
            if stop - start > (self.next_obs is None)
        ]

    def _episode(self, start: int, stop: int, group: int, where: Callable[[int], str]) -> Recorded:
        """Without `next_obs`, no one knows where the last action led, and it is dropped.

        If it ended the episode, the step before stands in for it, or no termination would be learned.
        """
        end = stop - (self.next_obs is None)
        obs, folds = (
            self.obs[start:stop],
            end < stop and self.terminals[stop - 1] and not self.terminals[end - 1],
        )
        if self.next_obs is not None:
            obs = np.concatenate([obs, self.next_obs[stop - 1 : stop]])

        def steps(values: np.ndarray, join: np.ufunc) -> np.ndarray:
            return (
                np.r_[values[start : end - 1], join(*values[end - 1 : stop])] if folds else values[start:end]
            )

        return Recorded(
            obs,
            self.actions[start:end],
            None if self.rewards is None else steps(self.rewards, np.add),
            bool(self.terminals[end - 1 : stop].any()),
            {name: steps(x, np.fmin if name == "clearance" else np.fmax) for name, x in self.signals.items()},
            group,
            lambda step: where(min(start + step, stop - 1)),
        )
