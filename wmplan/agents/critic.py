"""The value of what lies beyond the planning horizon.

It reads observations, not beliefs, so that it serves every model and the oracle alike. It counts
reward only: if it counted past collisions too, the agent would avoid the whole area around them.
"""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from wmplan.agents.returns import replay_returns
from wmplan.core.episode import Batch
from wmplan.core.protocols import Params
from wmplan.models import heads
from wmplan.nn.layers import Mlp, Network

_HIDDEN = 64
_LIMIT = 25  # bounds the bootstrap at the value of five times a typical reward on every step
_LAMBDA = 0.9
_EXPECTILE = 0.7  # above 0.5, so the value favours the better episodes in replay over the first, random ones


class _Layers(nnx.Module):
    def __init__(self, obs_size: int, rngs: nnx.Rngs) -> None:
        self.first = nnx.Linear(obs_size, _HIDDEN, rngs=rngs)
        self.rest = Mlp(_HIDDEN, [_HIDDEN], 1, rngs)

    def __call__(self, obs: Array) -> Array:
        # Normalising keeps the value from growing with distance from the data, where
        # bootstrapping on its own estimates would diverge.
        return self.rest(jax.nn.standardize(jax.nn.relu(self.first(obs) + 0.5)))[..., 0]


class Critic:
    def __init__(self, obs_size: int, discount: float) -> None:
        self._network = Network(lambda rngs: _Layers(obs_size, rngs))
        self._discount = discount
        self._scale = 0.2 / max(1 - discount, 1e-3)  # brings outputs near 1

    def init(self, key: Array) -> Any:
        return self._network.init(key)

    def value(self, params: Params, obs: Float[Array, "*n o"]) -> Float[Array, "*n"]:
        return self._scale * self._network.bind(params.critic)(heads.normalise(params.scales, obs))

    def loss(self, params: Params, slow: Params, batch: Batch) -> Float[Array, ""]:
        """Expectile regression on the lambda-returns of replayed windows, bootstrapped from `slow`."""
        rows = batch.time_first()
        values = jnp.clip(self.value(slow, rows.obs), -_LIMIT * self._scale, _LIMIT * self._scale)
        gains, discounts = rows.reward / params.scales.reward, self._discount * rows.continues
        targets, valid = replay_returns(gains, discounts, values, rows.first, _LAMBDA)
        error = (targets - self.value(params, rows.obs[:-1])) / self._scale
        return heads.masked_mean(jnp.where(error > 0, _EXPECTILE, 1 - _EXPECTILE) * error**2, valid)
