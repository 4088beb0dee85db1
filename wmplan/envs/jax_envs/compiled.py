"""An env with the interface of MuJoCo Playground and Brax, checked and compiled."""

from typing import Any, Protocol

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from wmplan.core.errors import InputError
from wmplan.envs.user_code import calling_env

_STATE = "Return a pytree with the attributes obs, reward and done. See docs/extending.md."


class JaxEnv(Protocol):
    """A state has `obs`, `reward` and `done`, and may have the dicts `info` and `metrics`."""

    action_size: int  # each entry lies in [-1, 1]

    def reset(self, key: Array) -> Any: ...
    def step(self, state: Any, action: Float[Array, " a"]) -> Any: ...


def is_jax_env(env: object) -> bool:
    has_members = all(hasattr(env, name) for name in ("action_size", "reset", "step"))
    return has_members and not isinstance(env, gymnasium.Env | type)


def info_of(state: Any) -> dict[str, Any]:
    return {**getattr(state, "metrics", {}), **getattr(state, "info", {})}


def has_diverged(state: Any) -> Bool[Array, ""]:
    """Playground ends an episode this way when its simulation breaks down."""
    is_finite = jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(state.obs)]).all()
    return jnp.asarray(state.done, bool).reshape(()) & ~is_finite


class CompiledEnv:
    """It holds no episode, so all copies of an env share it. Programs that call it reuse its traces."""

    def __init__(self, env: JaxEnv) -> None:
        self._env = env
        self.action_size = int(env.action_size)
        self.step = jax.jit(self._step)
        self.reset = jax.jit(self._reset)
        self.diverged = jax.jit(has_diverged)
        self._start = jax.jit(self._as_written)
        self.shapes = self._checked_shapes()  # of a state

    def _checked_shapes(self) -> Any:
        with calling_env("reset", f"Define reset(self, key). {_STATE}"):
            first = self._start.eval_shape(jax.random.key(0))
        if missing := [name for name in ("obs", "reward", "done") if not hasattr(first, name)]:
            raise InputError(f"The state from the env's reset lacks {', '.join(missing)}. {_STATE}")
        with calling_env("step", f"Define step(self, state, action). {_STATE}"):
            later = self.step.eval_shape(first, jnp.zeros(self.action_size))
        shapes = [
            {jax.tree_util.keystr(path): leaf.shape for path, leaf in jax.tree.leaves_with_path(state)}
            for state in (first, later)
        ]
        if differing := sorted({name for name, _ in shapes[0].items() ^ shapes[1].items()}):
            raise InputError(
                f"The env's reset and step disagree on state{differing[0]}. A compiled loop needs both to "
                "return the same entries, with the same shapes."
            )
        if first.reward.size != 1 or first.done.size != 1:
            raise InputError("The env's reward and done must be one number each. Write it for one episode.")
        return later

    def _as_written(self, key: Array) -> Any:
        with jax.default_matmul_precision("highest"):
            return self._env.reset(key)

    def _reset(self, key: Array) -> Any:
        """A reset often has 0 or False where a step has a float, and a loop needs one type."""
        return jax.tree.map(
            lambda x, like: x if x.dtype == like.dtype else x.astype(like.dtype),
            self._start(key),
            self.shapes,
        )

    def _step(self, state: Any, action: Array) -> Any:
        # By default a recent GPU multiplies matrices in TF32, which keeps about three digits.
        with jax.default_matmul_precision("highest"):
            return self._env.step(state, action)


def with_new_noise(state: Any, seed: int) -> Any:
    """Replaces every random key that the state holds."""
    key = jax.random.key(np.uint32(seed))
    leaves, structure = jax.tree.flatten(state)
    for index, leaf in enumerate(leaves):
        if is_key(leaf):
            leaves[index] = jax.random.split(jax.random.fold_in(key, index), leaf.shape)
    return jax.tree.unflatten(structure, leaves)


def is_key(array: Array) -> bool:
    return jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
