"""Gymnasium envs as `HostEnvs`.

These are plain envs and not a Gymnasium vector env, whose autoreset adds steps that are not
transitions and whose seeding ties an episode to its slot.
"""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import gymnasium
import mujoco
import numpy as np

from wmplan.core.episode import Step
from wmplan.core.errors import InputError, RunError
from wmplan.core.spec import Spec
from wmplan.envs.gym import noise, time_limits
from wmplan.envs.gym.global_generators import GlobalGenerators
from wmplan.envs.gym.results import RESET_CONTRACT, STEP_CONTRACT, read_reset, read_step
from wmplan.envs.gym.spaces import action_spec, flatten_order, observation_fields
from wmplan.envs.jax_envs.as_gym import JaxAsGym
from wmplan.envs.mujoco.physics import has_diverged
from wmplan.envs.user_code import calling_env

DEFAULT_MAX_STEPS = 1000  # for an env without a time limit of its own
BY_TERMINATION = "terminated"  # as env.success_key, it reads success from the flag of that name
Signal = Literal["success", "collision", "cost"]


class InfoKeys(NamedTuple):
    """For each signal, the names under which it is looked for in `info`."""

    success: tuple[str, ...] = ("success", "is_success")
    collision: tuple[str, ...] = ("collision",)
    clearance: tuple[str, ...] = ()
    cost: tuple[str, ...] = ()


@dataclass
class EnvNotes:
    """What stepping an env has shown, for the run's warnings."""

    info_keys: set[str] = field(default_factory=set)  # the keys that held numbers
    signals: set[Signal] = field(default_factory=set)  # those that any step has reported
    truncated_at: set[int] = field(default_factory=set)  # steps at which it truncated before `max_steps`
    warnings: set[str] = field(default_factory=set)  # raised while its copies were made
    trial_steps: int = 0  # taken to probe the env, and to choose the run's defaults


class GymVectorEnv:
    def __init__(
        self,
        make: Callable[[], gymnasium.Env],
        size: int,
        keys: InfoKeys = InfoKeys(),  # noqa: B008
        max_steps: int = 0,
        bounds: tuple[Sequence[float], Sequence[float]] = ((), ()),
        notes: EnvNotes | None = None,
    ) -> None:
        """A `max_steps` above 0 replaces the env's own time limit."""
        self._make = make
        self._keys = keys
        self._max_steps = max_steps
        self.notes = notes or EnvNotes()
        first = self._new_env()
        fields = observation_fields(getattr(first, "observation_space", None))  # type: ignore[arg-type]
        actions = action_spec(getattr(first, "action_space", None), *bounds)  # type: ignore[arg-type]
        limit = max_steps or time_limits.own_limit(first, DEFAULT_MAX_STEPS)
        self.spec, self.size = Spec(fields, actions, limit), size
        self.flatten_order = tuple(flatten_order(first.observation_space))
        self.envs = {0: first}  # the others are made when first needed
        self._times, self._seeds = [0] * size, [0] * size
        self._generators: dict[int, GlobalGenerators] = {}

    def _new_env(self) -> gymnasium.Env:
        env = self._make()
        if self._max_steps:
            time_limits.remove_limits(env)
        return env

    def reset(self, slot: int, seed: int) -> Step:
        if slot not in self.envs:
            self.envs[slot] = self._new_env()
        self._times[slot], self._seeds[slot] = 0, seed
        self._generators[slot] = GlobalGenerators(seed)
        with calling_env(f"reset(seed={seed})", RESET_CONTRACT), self._own_generators(slot):
            result = self.envs[slot].reset(seed=seed)
        return Step(read_reset(self.spec, result))

    def step(self, slots: Sequence[int], actions: np.ndarray) -> list[Step]:
        return [self._step(slot, action) for slot, action in zip(slots, actions, strict=True)]

    def _step(self, slot: int, action: np.ndarray) -> Step:
        env_action = self.spec.actions.to_env(action)
        where = f"step {self._times[slot] + 1} of the episode with seed {self._seeds[slot]}"
        with calling_env(where, STEP_CONTRACT), self._own_generators(slot):
            result = self.envs[slot].step(env_action)
        return self._read(slot, result)

    def redraw_noise(self, slot: int, seed: int) -> None:
        """The episode goes on from its state, with other random numbers."""
        self._generators[slot] = GlobalGenerators(seed)
        noise.redraw_noise(self.envs[slot], seed)
        if isinstance(env := self.envs[slot].unwrapped, JaxAsGym):
            env.redraw_noise(seed)

    def _own_generators(self, slot: int) -> AbstractContextManager[None]:
        return self._generators[slot].in_use()

    def _has_diverged(self, slot: int) -> bool:
        env = self.envs[slot].unwrapped
        if isinstance(env, JaxAsGym):
            return env.has_diverged()
        data = getattr(env, "data", None)
        return isinstance(data, mujoco.MjData) and has_diverged(data.warning.number)

    def _read(self, slot: int, result: Any) -> Step:
        time = self._times[slot] = self._times[slot] + 1
        if self._has_diverged(slot):
            return Step(np.zeros(self.spec.obs_size, np.float32), diverged=True)
        obs, reward, terminated, truncated, info, cost = read_step(self.spec, result)
        self.notes.info_keys.update(key for key, value in info.items() if _could_be_signal(key, value))
        if truncated and not terminated and time < self._max_steps:
            self.notes.truncated_at.add(time)
        keys = self._keys
        truncated = truncated or time >= self.spec.max_steps
        if keys.success == (BY_TERMINATION,):
            info = {BY_TERMINATION: terminated, **info}
        cost = _signal(info, keys.cost, np.sum) if keys.cost else cost
        if np.isinf(cost):
            raise RunError(f"The env gave an infinite cost in info[{keys.cost[0]!r}].")
        collision, success = _signal(info, keys.collision, np.max), _signal(info, keys.success, np.max)
        # Without a collision signal, any cost counts as a collision, so that the planner avoids it.
        if np.isnan(collision) and keys.collision == InfoKeys().collision:
            collision = cost
        values: dict[Signal, float] = {"success": success, "collision": collision, "cost": cost}
        self.notes.signals.update(signal for signal, value in values.items() if not math.isnan(value))
        return Step(
            obs=obs,
            reward=reward,
            cost=np.heaviside(collision, 0),
            success=np.heaviside(success, 0),
            clearance=_signal(info, keys.clearance, np.min),
            terminated=terminated,
            truncated=truncated,
            safety_cost=cost,
        )

    def state(self, slot: int) -> None:
        return None

    def close(self) -> None:
        """Closes every env. A failure to do so never hides an exception that is already being raised."""
        earlier, failures = sys.exception(), []
        for env in self.envs.values():
            try:
                with calling_env("close", "Define close(self)."):
                    env.close()
            except (InputError, RunError) as error:
                failures.append(error)
        if failures and not earlier:
            raise failures[0]


def _could_be_signal(key: object, value: object) -> bool:
    return isinstance(key, str) and not isinstance(value, str | dict | None)


def _signal(info: Mapping[str, Any], keys: Sequence[str], reduce: Callable[[np.ndarray], Any]) -> float:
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
