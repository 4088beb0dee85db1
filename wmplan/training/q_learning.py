"""The losses of an actor and a critic that learn from real steps, as in LOOP (Sikchi et al., 2022).

No imagined step enters a target, so the model's errors cannot accumulate in the values.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.lax import stop_gradient
from jaxtyping import Array, Float

from wmplan.agents.q_actor_critic import QActorCritic
from wmplan.agents.returns import replay_returns
from wmplan.core import optional
from wmplan.core.episode import Batch
from wmplan.core.protocols import Outcome, Params, Scales
from wmplan.training.imagination import RANGE_RATE, Imagination, Running


def _unusual_change(scales: Scales, obs: Float[Array, "t b o"]) -> Float[Array, "t b"]:
    """Above 0 where a step moves a channel by over twice its usual change, as touching an object does."""
    varies = scales.change_std > 0
    obs, unit = jnp.asarray(obs, jnp.float32), jnp.where(varies, 2 * scales.change_std, jnp.inf)
    change = jnp.diff(obs, axis=0, prepend=obs[:1]) / unit
    return jnp.log(jnp.clip(change**2, 1, jnp.e**2)).sum(-1) / jnp.maximum(varies.sum(), 1)


@dataclass(frozen=True)
class QLearning(Imagination):
    agent: QActorCritic

    def loss(
        self, params: Params, running: Running, beliefs: Any, batch: Batch, key: Array
    ) -> tuple[dict[str, Array], Running]:
        agent, config, frozen, rows = self.agent, self.agent.config, stop_gradient(params), batch.time_first()
        target_key, actor_key = jax.random.split(key)
        features = stop_gradient(agent.model.features(frozen, beliefs))

        # The lower twin offsets the actor's preference for the critic's errors.
        slow, reached = frozen._replace(value=running.slow_value), features[1:]
        later = agent.values(slow, reached, agent.actor_outputs(frozen, reached), target_key).min(0)
        later = jnp.concatenate([jnp.zeros_like(later[:1]), later])  # no step leads to the first row
        real = Outcome(rows.reward, rows.cost, clearance=jnp.nan_to_num(rows.clearance, nan=jnp.inf))
        gains, discounts = self._gain(frozen, real), self.objective.discount * rows.continues
        if config.novelty:
            # A low reward sets the bonus's size, so it stops mattering once high rewards are found.
            low = jnp.percentile(jnp.abs(rows.reward), 10)
            gains += config.novelty * low * _unusual_change(frozen.scales, rows.obs)
        returns, valid = replay_returns(gains, discounts, later, rows.first, config.trace_decay)
        own = optional.critic_features(agent.model)
        taken = agent.q_outputs(params, (own(params, beliefs) if own else features)[:-1], rows.action[1:])
        errors = jax.vmap(agent.value_code(params.scales).loss, (0, None))(taken, returns).sum(0)

        percentiles = jnp.percentile(returns, jnp.array([5, 95]))
        return_range = optax.incremental_update(percentiles, running.return_range, RANGE_RATE)
        some = jnp.concatenate(features[::2])  # neighbouring rows teach the actor much the same
        outputs = agent.actor_outputs(params, some)
        gains = agent.values(frozen, some, outputs, actor_key).mean(0)
        gains /= jnp.maximum(frozen.scales.reward, jnp.diff(return_range))
        gains += config.entropy * agent.distribution(outputs).entropy()
        gains -= config.saturation * (outputs**2).sum(-1)
        slow_value = optax.incremental_update(frozen.value, running.slow_value, config.slow_rate)
        return {"actor": -gains.mean(), "value": (valid * errors).mean()}, Running(slow_value, return_range)
