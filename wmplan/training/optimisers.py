"""The optimisers that `train.optimiser` names."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

_MAX_GRADIENT_NORM = 10.0


def adam(learning_rate: float, warm_up: int) -> optax.GradientTransformation:
    schedule = optax.linear_schedule(learning_rate / 10, learning_rate, warm_up)
    clip = optax.clip_by_global_norm(_MAX_GRADIENT_NORM)
    return optax.flatten(optax.chain(clip, optax.adam(schedule, b2=0.99)))


def laprop(learning_rate: float, warm_up: int, has_spread: bool = False) -> optax.GradientTransformation:
    """DreamerV3's: like Adam, but the momentum follows the division by the gradient's size.

    With `has_spread`, the two halves of the actor's output layer are clipped as two tensors.
    """

    def clip(path: tuple[Any, ...], gradient: Array, weight: Array) -> Array:
        if has_spread and [entry.key for entry in path[:2]] == ["actor", "out"]:
            halves = map(_clip_to_weight, jnp.split(gradient, 2, -1), jnp.split(weight, 2, -1))
            return jnp.concatenate(list(halves), -1)
        return _clip_to_weight(gradient, weight)

    return optax.chain(
        optax.stateless(partial(jax.tree.map_with_path, clip)),
        optax.scale_by_rms(0.999, eps=1e-20, eps_in_sqrt=False, bias_correction=True),
        optax.ema(0.9),
        optax.scale_by_learning_rate(optax.linear_schedule(0, learning_rate, warm_up)),
    )


def _clip_to_weight(gradient: Array, weight: Array) -> Array:
    """Clips a tensor as a whole, whereas `optax.adaptive_grad_clip` clips each unit."""
    limit = 0.3 * jnp.maximum(1e-3, jnp.linalg.norm(weight.ravel()))
    return gradient / jnp.maximum(1, jnp.linalg.norm(gradient.ravel()) / limit)
