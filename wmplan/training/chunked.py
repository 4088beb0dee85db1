"""A loss over many steps, differentiated a chunk of steps at a time."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.lax import stop_gradient

from wmplan.core import hardware
from wmplan.core.protocols import Weights

_ROWS_IN_CACHE = 2048


def all_at_once(steps: int, width: int) -> bool:
    """An accelerator is fastest on all steps in one batch, and a CPU on as much as stays in its cache."""
    return hardware.on_accelerator() or steps * width <= _ROWS_IN_CACHE


def mean_loss(
    loss: Callable[[Weights, Any, Any], tuple[Array, tuple[Any, Any]]],
    weights: Weights,
    carry: Any,
    rows: Any,
) -> tuple[Array, Any]:
    """The mean of `loss(weights, carry, chunk)` over chunks of `rows` [t n ...], the last chunk first.

    `loss` returns its value, the next carry and arrays [t n ...], which are returned for all steps. Only
    `weights` may need a gradient. It is taken with each chunk, so no chunk's activations are kept.
    """
    if all_at_once(*jax.tree.leaves(rows)[0].shape[:2]):
        value, (_, found) = loss(weights, carry, rows)
        return value, found
    fixed = stop_gradient(weights)

    def step(now: tuple[Any, Weights], row: Any) -> tuple[tuple[Any, Weights], tuple[Array, Any]]:
        chunk = jax.tree.map(lambda x: x[None], row)
        (value, (carry, found)), gradient = jax.value_and_grad(loss, has_aux=True)(fixed, now[0], chunk)
        return (carry, optax.tree.add(now[1], gradient)), (value, jax.tree.map(lambda x: x[0], found))

    start = carry, optax.tree.zeros_like(fixed)
    (_, total), (values, found) = jax.lax.scan(step, start, stop_gradient(rows), reverse=True)
    with_gradient = optax.tree.vdot(total, optax.tree.sub(weights, fixed))  # its value is 0
    return (jnp.sum(values) + with_gradient) / len(values), found
