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
    state, step = env.step(state, action)
    carry = state, step, jnp.ones((), jnp.int32)
    if repeat == 1:
        return carry

    def again(_: int, carry: tuple[Any, Step, Array]) -> tuple[Any, Step, Array]:
        state, step, taken = carry
        state, later = env.step(state, action)
        over = step.done if allowed is None else step.done | (taken >= allowed)
        return select(over, carry, (state, step.then(later, jnp), taken + 1))

    return jax.lax.fori_loop(1, repeat, again, carry)
