"""Gymnasium envs as `HostEnvs`.

These are plain envs and not a Gymnasium vector env, whose autoreset adds steps that are no
transitions and whose seeding ties an episode to its lane.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import gymnasium
import mujoco
import numpy as np

from wmplan.core.episode import Step
from wmplan.core.errors import RunError
from wmplan.core.spec import Spec
from wmplan.envs.gym_spaces import action_spec, observation_fields
from wmplan.envs.physics import has_diverged

DEFAULT_MAX_STEPS = 1000  # for an env without a time limit of its own


class InfoKeys(NamedTuple):
    """For each signal, the names under which it is looked for in `info`."""

    success: tuple[str, ...] = ("success", "is_success")
    collision: tuple[str, ...] = ("collision",)
    clearance: tuple[str, ...] = ()


class GymLanes:
    def __init__(
        self,
        make: Callable[[], gymnasium.Env],
        size: int,
        keys: InfoKeys = InfoKeys(),  # noqa: B008
        max_steps: int = 0,
        bounds: tuple[Sequence[float], Sequence[float]] = ((), ()),
    ) -> None:
        first = make()
        limit = max_steps or getattr(first.spec, "max_episode_steps", None) or DEFAULT_MAX_STEPS
        fields = observation_fields(first.observation_space)
        self.spec, self.size = Spec(fields, action_spec(first.action_space, *bounds), limit), size
        self._make, self._keys = make, keys
        self.envs = {0: first}  # the others are made when first needed
        self._times = [0] * size

    def reset(self, lane: int, seed: int) -> Step:
        if lane not in self.envs:
            self.envs[lane] = self._make()
        self._times[lane] = 0
        obs, _ = self.envs[lane].reset(seed=seed)
        return Step(self.spec.flatten(obs))

    def step(self, lanes: Sequence[int], actions: np.ndarray) -> list[Step]:
        return [self._step(lane, action) for lane, action in zip(lanes, actions, strict=True)]

    def _step(self, lane: int, action: np.ndarray) -> Step:
        env = self.envs[lane]
        obs, reward, terminated, truncated, info = env.step(self.spec.actions.to_env(action))
        self._times[lane] += 1
        data = getattr(env.unwrapped, "data", None)
        if isinstance(data, mujoco.MjData) and has_diverged(data.warning.number):
            return Step(np.zeros(self.spec.obs_size, np.float32), diverged=True)
        return Step(
            obs=self.spec.flatten(obs),
            reward=np.asarray(reward, np.float64).item(),
            cost=np.heaviside(_signal(info, self._keys.collision, np.max), 0),
            success=np.heaviside(_signal(info, self._keys.success, np.max), 0),
            clearance=_signal(info, self._keys.clearance, np.min),
            terminated=bool(terminated),
            truncated=bool(truncated) or self._times[lane] >= self.spec.max_steps,
        )

    def state(self, lane: int) -> None:
        return None

    def close(self) -> None:
        for env in self.envs.values():
            env.close()


def _signal(info: dict[str, Any], keys: Sequence[str], reduce: Callable[[np.ndarray], Any]) -> float:
    """The first of `keys` that is present, as a number; NaN if none is."""
    for key in keys:
        if info.get(key) is not None:
            try:
                value = float(reduce(np.asarray(info[key], np.float64)))
            except (TypeError, ValueError):
                raise RunError(f"The env gave info[{key!r}] = {info[key]!r}, which is no number.") from None
            if np.isnan(value):
                raise RunError(f"The env gave NaN in info[{key!r}].")
            return value
    return np.nan
