"""What the training loop asks of its source of data: `Rounds`, `Interleaved` or `Offline`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from jaxtyping import PyTree

from wmplan.core.episode import Batch, Episode
from wmplan.core.protocols import Params
from wmplan.runs.checkpoints import Checkpoint

UPDATES_PER_CALL = 20


@dataclass
class Counts:
    env_steps: int = 0
    agent_steps: int = 0
    updates: int = 0
    episodes: int = 0
    diverged_episodes: int = 0
    episode_steps: float = 0.0  # mean env steps of the last round's episodes


class Played(NamedTuple):
    """The episodes of a round."""

    ended: Sequence[Episode] = ()
    stored: Sequence[Episode] = ()  # the episodes, or parts of them, that entered replay
    careful: Sequence[Episode] = ()  # those that a trained agent played with the full objective
    repeatable: Sequence[Episode] = ()  # to play again on resuming, which shows whether the env has changed


class Collected(NamedTuple):
    rows: Batch | None = None
    beliefs: Any = None
    env_steps: int = 0
    agent_steps: int = 0
    played: Played | None = Played()  # None while the round goes on


class Collector(ABC):
    """Says which updates are due. By default it collects nothing, and so has nothing to save."""

    update_budget: int | None = None  # takes the place of `train.env_steps`
    updates_per_call = UPDATES_PER_CALL
    overlaps = False  # true makes the updates during `collect`, on earlier data, and not after it
    warnings: Sequence[str] = ()

    @abstractmethod
    def updates_due(self, counts: Counts) -> float:
        """The total that the updates should now reach."""

    def collect(self, params: Params, counts: Counts) -> Collected:
        return Collected()

    def trees(self) -> dict[str, PyTree]:
        return {}

    def restore(self, checkpoint: Checkpoint) -> None:
        return
