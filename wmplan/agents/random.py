"""Uniformly random actions."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from wmplan.core.protocols import Params
from wmplan.core.spec import Actions

HOLD = 0.6  # the usual `hold` for exploring


@dataclass(frozen=True)
class Random:
    actions: Actions
    hold: float = 0.0  # chance of repeating the last action, which explores further than independent noise
    sees_state: bool = False

    def initial(self, params: Params) -> Array:
        return jnp.full(self.actions.size, jnp.nan)

    def act(self, params: Params, carry: Array, obs: Array, key: Array) -> tuple[Array, Array]:
        draw_key, hold_key = jax.random.split(key)
        fresh = self.actions.canonical(jax.random.uniform(draw_key, carry.shape, minval=-1, maxval=1))
        action = jnp.where(jax.random.bernoulli(hold_key, self.hold) & ~jnp.isnan(carry), carry, fresh)
        return action, action[None]
