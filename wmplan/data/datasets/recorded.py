"""Episodes as a dataset holds them, in the env's own units."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from jaxtyping import Bool, Int, Shaped

from wmplan.core.errors import InputError

MAX_BYTES = 4 * 10**9  # the limit on a dataset's arrays, uncompressed
SIGNALS = ("success", "collision", "clearance")


class Recorded(NamedTuple):
    obs: Any  # [t+1 ...], or nested dicts of them
    actions: Shaped[np.ndarray, "t ..."]
    rewards: Shaped[np.ndarray, " t"] | None
    terminated: bool
    signals: dict[str, Shaped[np.ndarray, " t"]]  # as seen after each action
    group: int  # shared by the pieces of an episode that was cut at gaps
    where: Callable[[int], str]  # names a step for a message


@dataclass(frozen=True)
class Dataset:
    name: str
    episodes: list[Recorded]
    episodic: bool = True  # false for one long log
    observation_space: Space | None = None
    action_space: Space | None = None
    obs_names: list[str] = field(default_factory=list)
    action_names: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{name} holds {size / 1e9:,.1f} GB, and the limit is {MAX_BYTES / 1e9:g} GB.")


class Rows(NamedTuple):
    """D4RL's layout: row t has an observation, the action taken there, and what that action earned."""

    obs: Shaped[np.ndarray, "n ..."]
    actions: Shaped[np.ndarray, "n ..."]
    rewards: Shaped[np.ndarray, " n"] | None
    terminals: Bool[np.ndarray, " n"]
    signals: dict[str, Shaped[np.ndarray, " n"]]
    next_obs: Shaped[np.ndarray, "n ..."] | None = None  # NaN in a row whose successor is unknown

    def episodes(
        self, first: Bool[np.ndarray, " n"], groups: Int[np.ndarray, " n"], where: Callable[[int], str]
    ) -> list[Recorded]:
        starts = np.flatnonzero(first).tolist()
        spans = zip(starts, [*starts[1:], len(first)], strict=True)
        return [
            self._episode(start, stop, int(groups[start]), where)
            for start, stop in spans
            if stop - start > 1 or self.has_successor(start)
        ]

    def has_successor(self, row: int) -> bool:
        return self.next_obs is not None and not np.isnan(self.next_obs[row]).any()

    def _episode(self, start: int, stop: int, group: int, where: Callable[[int], str]) -> Recorded:
        """The last action is dropped if the observation that it led to is unknown.

        If it terminated the episode, the step before takes its place, or no termination would be learned.
        """
        obs, end = self.obs[start:stop], stop - 1
        if self.next_obs is not None and self.has_successor(stop - 1):
            obs, end = np.concatenate([obs, self.next_obs[stop - 1 : stop]]), stop
        merges_last_two = end < stop and self.terminals[stop - 1] and not self.terminals[end - 1]

        def steps(values: np.ndarray, join: np.ufunc) -> np.ndarray:
            if merges_last_two:
                return np.r_[values[start : end - 1], join(*values[end - 1 : stop])]
            return values[start:end]

        return Recorded(
            obs,
            self.actions[start:end],
            None if self.rewards is None else steps(self.rewards, np.add),
            bool(self.terminals[end - 1 : stop].any()),
            {name: steps(x, np.fmin if name == "clearance" else np.fmax) for name, x in self.signals.items()},
            group,
            lambda step: where(min(start + step, stop - 1)),
        )
