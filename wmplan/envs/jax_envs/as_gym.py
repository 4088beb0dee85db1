"""A JAX env behind Gymnasium's interface, for whatever steps it from Python."""

from typing import Any

import gymnasium
import jax
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from wmplan.core import seeds
from wmplan.envs.jax_envs.compiled import CompiledEnv, info_of, is_key, with_new_noise


class JaxAsGym(gymnasium.Env):
    """A seed gives the same start here as in a compiled episode."""

    def __init__(self, compiled: CompiledEnv, max_steps: int) -> None:
        self.compiled = compiled
        self.spec = EnvSpec("jax", max_episode_steps=max_steps)
        self.action_space = spaces.Box(-1, 1, (compiled.action_size,), np.float32)
        self.observation_space = _space(compiled.shapes.obs)
        self.state: Any = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        episode_seed = int(self.np_random.integers(2**32)) if seed is None else seed % 2**32
        self.state = self.compiled.reset(seeds.env_key(np.uint32(episode_seed)))
        return self._observation(), self._info()

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.state = state = self.compiled.step(self.state, np.asarray(action, np.float32))
        diverged = self.has_diverged()
        terminated = bool(state.done.item()) and not diverged
        return self._observation(), float(state.reward.item()), terminated, diverged, self._info()

    def has_diverged(self) -> bool:
        return bool(self.state.done.item() and self.compiled.diverged(self.state))

    def redraw_noise(self, seed: int) -> None:
        self.state = with_new_noise(self.state, seed)

    def _observation(self) -> Any:
        return jax.tree.map(lambda x: np.array(x, np.float32), self.state.obs)

    def _info(self) -> dict[str, Any]:
        """Only its arrays of numbers. It may also hold keys and whole simulations."""
        return {
            name: np.array(value)
            for name, value in info_of(self.state).items()
            if isinstance(value, jax.Array) and not is_key(value)
        }


def _space(shapes: Any) -> spaces.Space:
    if isinstance(shapes, dict):
        return spaces.Dict({name: _space(entry) for name, entry in shapes.items()})
    return spaces.Box(-np.inf, np.inf, shapes.shape, np.float32)


def with_time_limit(env: JaxAsGym) -> gymnasium.Env:
    assert env.spec and env.spec.max_episode_steps
    return gymnasium.wrappers.TimeLimit(env, env.spec.max_episode_steps)
