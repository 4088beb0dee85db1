"""Action repeat for traceable envs."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from wmplan.core.episode import Step
from wmplan.core.protocols import Env


def select(condition: Array, if_true: Any, if_false: Any) -> Any:
    """`jnp.where` over whole pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def repeat_step(
    env: Env, state: Any, action: Array, repeat: int, allowed: Array | None = None
) -> tuple[Any, Step, Array]:
    """Holds an action for `repeat` env steps, or to the episode's end, or for the `allowed` ones.

    Also returns the steps taken, which are at least one.
    """
    if repeat == 1:
        return *env.step(state, action), jnp.ones((), jnp.int32)

    def again(_: int, carry: tuple[Any, Step, Array]) -> tuple[Any, Step, Array]:
        state, step, taken = carry
        state, later = env.step(state, action)
        over = step.done if allowed is None else step.done | (taken >= allowed)
        merged = select(taken == 0, later, step.then(later, jnp))
        return select(over & (taken > 0), carry, (state, merged, taken + 1))

    # The first step is in the loop too, so that the physics is compiled once.
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(env.step, state, action)[1])
    return jax.lax.fori_loop(0, repeat, again, (state, blank, jnp.zeros((), jnp.int32)))
