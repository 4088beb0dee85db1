"""The value of what lies beyond the planning horizon.

It reads observations, not beliefs, so that it serves every model and the oracle alike.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from wmplan.agents.objective import Objective
from wmplan.core.episode import Batch
from wmplan.core.protocols import Outcome, Params
from wmplan.models import heads
from wmplan.nn.layers import Mlp, Network

_HIDDEN = [64, 64]
_LAMBDA = 0.8
_EXPECTILE = 0.7  # above 0.5, so the value leans toward the better behaviour in replay, not the random start


class Critic:
    def __init__(self, obs_size: int, objective: Objective) -> None:
        self._network = Network(lambda rngs: Mlp(obs_size, _HIDDEN, 1, rngs))
        self._objective = objective
        self._scale = 0.2 / max(1 - objective.discount, 1e-3)  # brings outputs near 1

    def init(self, key: Array) -> Any:
        return self._network.init(key)

    def value(self, params: Params, obs: Float[Array, "*n o"]) -> Float[Array, "*n"]:
        return self._scale * self._network.bind(params.critic)(heads.normalise(params.scales, obs))[..., 0]

    def loss(self, params: Params, batch: Batch) -> Float[Array, ""]:
        """Expectile regression on the lambda-returns of replayed windows."""
        rows: Batch = jax.tree.map(lambda x: jnp.swapaxes(x, 0, 1), batch)  # time first
        values = self.value(params, rows.obs)
        gains = self._objective.gain(params.scales, Outcome(rows.reward, rows.cost))

        def back(later: Array, row: tuple[Array, ...]) -> tuple[Array, Array]:
            value, next_value, gain, continues, next_is_first = row
            onward = gain + self._objective.discount * continues * (
                next_value + _LAMBDA * (later - next_value)
            )
            target = jnp.where(next_is_first, value, onward)  # an episode's last row has only its own value
            return target, target

        inputs = values[:-1], values[1:], gains[1:], rows.continues[1:], rows.first[1:]
        targets = jax.lax.scan(back, values[-1], inputs, reverse=True)[1]
        error = (jax.lax.stop_gradient(targets) - values[:-1]) / self._scale
        return heads.masked_mean(jnp.where(error > 0, _EXPECTILE, 1 - _EXPECTILE) * error**2, ~rows.first[1:])
