"""An env with its true state in view of the harness, and without a task of its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wmplan.core.episode import Step
from wmplan.envs.goals.criteria import Criterion, State
from wmplan.envs.pixels import PixelEnvs


def state_channels(envs: Any) -> list[str]:
    return envs.hidden_channels if isinstance(envs, PixelEnvs) else envs.spec.channels


class World:
    """It draws an image only when asked for an observation."""

    def __init__(self, envs: Any, criterion: Criterion) -> None:
        self.envs = envs
        self.criterion = criterion
        self._states: Any = envs.inner if isinstance(envs, PixelEnvs) else envs
        self._latest: dict[int, Step] = {}

    def reset(self, slot: int, seed: int, goal: State | None = None) -> None:
        self._latest[slot] = self._states.reset(slot, seed)
        if goal is not None and self.criterion.own_goal:
            self._states.set_goal(slot, goal[self.criterion.own_goal])

    def step(self, slots: Sequence[int], actions: np.ndarray) -> list[Step]:
        """An env that terminates on passing its own goal test can go on, so that ends nothing here."""
        steps = self._states.step(slots, actions)
        self._latest.update(zip(slots, steps, strict=True))
        if self.criterion.own_goal:
            steps = [step._replace(success=float(step.terminated), terminated=False) for step in steps]
        return [step._replace(obs=None) if self.envs.spec.image else step for step in steps]

    def replay(self, slot: int, seed: int, actions: np.ndarray, goal: State | None = None) -> None:
        self.reset(slot, seed, goal)
        for action in actions:
            self.step([slot], action[None])

    def state(self, slot: int) -> State:
        obs = self._latest[slot].obs
        return self.envs.hidden_state(slot, obs) if self.envs.spec.image else obs

    def observation(self, slot: int) -> np.ndarray:
        return self.envs.frame(slot) if self.envs.spec.image else self._latest[slot].obs
