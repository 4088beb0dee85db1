"""The losses of an actor and a critic that learn from real steps, as in LOOP (Sikchi et al., 2022).

The model then only refines the actor's plans, so its errors cannot enter the values.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.lax import stop_gradient

from wmplan.agents.q_actor_critic import QActorCritic
from wmplan.agents.returns import replay_returns
from wmplan.core.episode import Batch
from wmplan.core.protocols import Outcome, Params
from wmplan.training.imagination import RANGE_RATE, Imagination, Running


@dataclass(frozen=True)
class QLearning(Imagination):
    agent: QActorCritic

    def loss(
        self, params: Params, running: Running, beliefs: Any, batch: Batch, key: Array
    ) -> tuple[dict[str, Array], Running]:
        agent, config, frozen, rows = self.agent, self.agent.config, stop_gradient(params), batch.time_first()
        target_key, actor_key = jax.random.split(key)
        features = stop_gradient(agent.model.features(frozen, beliefs))
        outputs = agent.actor_outputs(params, features)

        # The lower twin offsets the actor's preference for the critic's errors.
        slow = frozen._replace(value=running.slow_value)
        later = agent.values(slow, features, stop_gradient(outputs), target_key).min(0)
        real = Outcome(rows.reward, rows.cost, clearance=jnp.nan_to_num(rows.clearance, nan=jnp.inf))
        gains, discounts = self._gain(frozen, real), self.objective.discount * rows.continues
        returns, valid = replay_returns(gains, discounts, later, rows.first, config.trace_decay)
        taken = agent.q_outputs(params, features[:-1], rows.action[1:])
        errors = jax.vmap(agent.value_code(params.scales).loss, (0, None))(taken, returns).sum(0)

        percentiles = jnp.percentile(returns, jnp.array([5, 95]))
        return_range = optax.incremental_update(percentiles, running.return_range, RANGE_RATE)
        some = slice(None, None, 2)  # neighbouring rows teach the actor much the same
        values = agent.values(frozen, features[some], outputs[some], actor_key).mean(0)
        gains = (values - later[some]) / jnp.maximum(frozen.scales.reward, jnp.diff(return_range))
        gains += config.entropy * agent.distribution(outputs[some]).entropy()
        gains -= config.saturation * (outputs[some] ** 2).sum(-1)
        slow_value = optax.incremental_update(frozen.value, running.slow_value, config.slow_rate)
        return {"actor": -gains.mean(), "value": (valid * errors).mean()}, Running(slow_value, return_range)
