"""The losses of an actor and a critic that learn from real steps, as in LOOP (Sikchi et al., 2022).

No imagined step enters a target, so the model's errors cannot accumulate in the values.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Float

from wmplan.agents.objective import Objective
from wmplan.agents.q_actor_critic import QActorCritic
from wmplan.agents.returns import replay_returns
from wmplan.core import optional
from wmplan.core.episode import Batch
from wmplan.core.protocols import Params, Scales
from wmplan.training.actor_losses import Running, gains_and_discounts, regularisers, replayed_outcomes


def _unusual_change(scales: Scales, obs: Float[Array, "t b o"]) -> Float[Array, "t b"]:
    """Above 0 where a step moves a channel by over twice its usual change, as touching an object does."""
    varies = scales.change_std > 0
    unit = jnp.where(varies, 2 * scales.change_std, jnp.inf)
    obs = jnp.asarray(obs, jnp.float32)
    change = jnp.diff(obs, axis=0, prepend=obs[:1]) / unit
    return jnp.log(jnp.clip(change**2, 1, jnp.e**2)).sum(-1) / jnp.maximum(varies.sum(), 1)


@dataclass(frozen=True)
class QLearning:
    agent: QActorCritic
    objective: Objective

    def loss(
        self, params: Params, running: Running, beliefs: Any, batch: Batch, key: Array
    ) -> tuple[dict[str, Array], Running]:
        """`beliefs` are the model's over `batch`, time first."""
        agent = self.agent
        rows = batch.time_first()
        frozen = stop_gradient(params)
        target_key, actor_key = jax.random.split(key)
        features = stop_gradient(agent.model.features(frozen, beliefs))
        returns, valid = self._targets(frozen._replace(value=running.slow_value), features, rows, target_key)

        critic_features = optional.critic_features(agent.model)  # through these, the critic trains the model
        inputs = critic_features(params, beliefs) if critic_features else features
        outputs = agent.q_outputs(params, inputs[:-1], rows.action[1:])
        errors = jax.vmap(agent.value_code(params.scales).loss, (0, None))(outputs, returns).sum(0)

        running = running.with_returns(returns).with_critic(frozen.value, agent.config.slow_rate)
        spread = jnp.maximum(frozen.scales.reward, jnp.diff(running.return_range))
        actor_loss = self._actor_loss(params, features, spread, actor_key)
        return {"actor": actor_loss, "value": (valid * errors).mean()}, running

    def _targets(self, slow: Params, features: Array, rows: Batch, key: Array) -> tuple[Array, Array]:
        """The lambda-returns [t-1 b] of the replayed steps, and which of them are valid."""
        agent = self.agent
        # The lower twin offsets the actor's preference for the critic's errors.
        later = agent.values(slow, features[1:], agent.actor_outputs(slow, features[1:]), key).min(0)
        later = jnp.concatenate([jnp.zeros_like(later[:1]), later])  # no step leads to the first row
        gains, discounts = gains_and_discounts(self.objective, slow.scales, replayed_outcomes(rows))
        if weight := agent.config.change_bonus:
            # Scale the bonus by the tenth percentile of absolute rewards, so that high rewards outweigh it.
            unit = jnp.percentile(jnp.abs(rows.reward), 10)
            gains += weight * unit * _unusual_change(slow.scales, rows.obs)
        return replay_returns(gains, discounts, later, rows.first, agent.config.trace_decay)

    def _actor_loss(self, params: Params, features: Array, spread: Array, key: Array) -> Array:
        features = jnp.concatenate(features[::2])  # neighbouring rows teach the actor much the same
        outputs = self.agent.actor_outputs(params, features)
        values = self.agent.values(stop_gradient(params), features, outputs, key).mean(0)
        return -regularisers(self.agent, outputs, added_to=values / spread).mean()
