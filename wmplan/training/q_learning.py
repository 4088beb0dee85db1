"""The losses of an actor and a critic that learn from real steps, as in LOOP (Sikchi et al., 2022).

No imagined step enters a target, so the model's errors cannot accumulate in the values.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array

from wmplan.agents.objective import Objective
from wmplan.agents.q_actor_critic import QActorCritic
from wmplan.agents.returns import replay_returns
from wmplan.core import optional
from wmplan.core.episode import Batch
from wmplan.core.protocols import Params
from wmplan.training.actor_losses import Running, gains_and_discounts, regularisers, replayed_outcomes
from wmplan.training.bonuses import change_bonus, distance_bonus

_EARLY_UPDATES = 60_000  # over which `actor.early_entropy` falls to 0


def _part(beliefs: Any, rows: slice) -> Any:
    return jax.tree.map(lambda x: x[rows], beliefs)


@dataclass(frozen=True)
class QLearning:
    agent: QActorCritic
    objective: Objective
    updates: Array | int = 0  # so far

    def loss(
        self, params: Params, running: Running, beliefs: Any, batch: Batch, key: Array
    ) -> tuple[dict[str, Array], Running]:
        """`beliefs` are the model's over `batch`, time first."""
        agent = self.agent
        rows = batch.time_first()
        frozen = stop_gradient(params)
        target_key, actor_key = jax.random.split(key)
        fixed = stop_gradient(beliefs)
        returns, valid = self._targets(frozen._replace(value=running.slow_value), fixed, rows, target_key)

        if critic_features := optional.critic_features(agent.model):  # through these, it trains the model
            inputs = critic_features(params, beliefs)[:-1]
        else:
            inputs = agent.critic_inputs(frozen, _part(fixed, slice(-1)), rows.action[1:])
        outputs = agent.q_outputs(params, inputs, rows.action[1:])
        errors = jax.vmap(agent.value_code(params.scales).loss, (0, None))(outputs, returns).sum(0)

        running = running.with_returns(returns).with_critic(frozen.value, agent.config.slow_rate)
        spread = jnp.maximum(frozen.scales.reward, jnp.diff(running.return_range))
        actor_loss = self._actor_loss(params, fixed, spread, actor_key)
        return {"actor": actor_loss, "value": (valid * errors).mean()}, running

    def _targets(self, slow: Params, beliefs: Any, rows: Batch, key: Array) -> tuple[Array, Array]:
        """The lambda-returns [t-1 b] of the replayed steps, and which of them are valid."""
        agent = self.agent
        arrivals = _part(beliefs, slice(1, None))
        outputs = agent.actor_outputs(slow, agent.model.features(slow, arrivals))
        # The lower twin offsets the actor's preference for the critic's errors.
        later = agent.values(slow, arrivals, outputs, key).min(0)
        later = jnp.concatenate([jnp.zeros_like(later[:1]), later])  # no step leads to the first row
        gains, discounts = gains_and_discounts(self.objective, slow.scales, replayed_outcomes(rows))
        if weight := agent.config.change_bonus:
            gains += weight * change_bonus(slow.scales, rows, agent.config.objects_only)
        if weight := agent.config.distance_bonus:
            gains += weight * distance_bonus(slow.scales, rows.obs, rows)
        return replay_returns(gains, discounts, later, rows.first, agent.config.trace_decay)

    def _actor_loss(self, params: Params, beliefs: Any, spread: Array, key: Array) -> Array:
        frozen = stop_gradient(params)
        # Neighbouring rows teach the actor much the same.
        beliefs = jax.tree.map(lambda x: jnp.concatenate(x[::2]), beliefs)
        outputs = self.agent.actor_outputs(params, self.agent.model.features(frozen, beliefs))
        values = self.agent.values(frozen, beliefs, outputs, key).mean(0)
        gains = values / spread
        if weight := self.agent.config.early_entropy:
            left = jnp.maximum(1 - self.updates / _EARLY_UPDATES, 0)
            gains += weight * left * self.agent.distribution(outputs).entropy()
        return -regularisers(self.agent, outputs, added_to=gains).mean()
