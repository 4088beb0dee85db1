"""A JAX env as an `Env`, for compiled episodes. It reads a step as `GymVectorEnv` does on the host."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from wmplan.core.episode import Step
from wmplan.core.repeat import select
from wmplan.core.spec import Spec
from wmplan.envs.gym.vector import BY_TERMINATION, InfoKeys
from wmplan.envs.jax_envs.compiled import CompiledEnv, has_diverged, info_of


class State(NamedTuple):
    own: Any  # the env's
    time: Array  # env steps so far


class TracedEnv:
    def __init__(self, env: CompiledEnv, spec: Spec, keys: InfoKeys) -> None:
        self.spec = spec
        self._env = env
        self._keys = keys

    def reset(self, key: Array) -> tuple[State, Step]:
        own = self._env.reset(key)
        return State(own, jnp.zeros((), jnp.int32)), _blank(self._flat(own.obs))

    def step(self, state: State, action: Float[Array, " a"]) -> tuple[State, Step]:
        low = np.array(self.spec.actions.low, np.float32)
        high = np.array(self.spec.actions.high, np.float32)
        own = self._env.step(state.own, (low + high) / 2 + (high - low) / 2 * action.clip(-1, 1))
        time = state.time + 1
        step = self._read(own)._replace(truncated=time >= self.spec.max_steps)
        broken = _blank(jnp.zeros_like(step.obs))._replace(diverged=jnp.array(True))
        return State(own, time), select(has_diverged(own), broken, step)

    def _read(self, own: Any) -> Step:
        keys = self._keys
        terminated = jnp.asarray(own.done, bool).reshape(())
        info = {BY_TERMINATION: terminated, **info_of(own)}
        cost = _signal(info, keys.cost, jnp.sum)
        collision = _signal(info, keys.collision, jnp.max)
        if keys.collision == InfoKeys().collision:  # without that signal, any cost counts as a collision
            collision = jnp.where(jnp.isnan(collision), cost, collision)
        return _blank(self._flat(own.obs))._replace(
            reward=jnp.asarray(own.reward, jnp.float32).reshape(()),
            cost=_flag(collision),
            success=_flag(_signal(info, keys.success, jnp.max)),
            clearance=_signal(info, keys.clearance, jnp.min),
            terminated=terminated,
            safety_cost=cost,
        )

    def _flat(self, obs: Any) -> Float[Array, " o"]:
        return jnp.concatenate([jnp.ravel(field.find(obs)) for field in self.spec.fields], dtype=jnp.float32)


def _blank(obs: Array) -> Step:
    """The defaults of `Step`, with the types that every step has."""
    return Step._make(
        jnp.asarray(value, bool if isinstance(value, bool) else jnp.float32) for value in Step(obs)
    )


def _signal(info: dict[str, Any], keys: Sequence[str], reduce: Callable[[Array], Array]) -> Array:
    """The first of `keys` that is present, as a number; NaN if none is."""
    found = (reduce(jnp.asarray(info[key], jnp.float32)) for key in keys if info.get(key) is not None)
    return next(found, jnp.float32(jnp.nan))


def _flag(signal: Array) -> Array:
    return jnp.where(jnp.isnan(signal), signal, signal > 0)
