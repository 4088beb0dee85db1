"""The losses of an actor and a critic that learn inside the model (Hafner et al., 2025)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.lax import stop_gradient
from jaxtyping import Array, Float

from wmplan.agents.actor_critic import ActorCritic
from wmplan.agents.objective import Objective
from wmplan.agents.returns import lambda_returns, replay_returns
from wmplan.core.episode import Batch
from wmplan.core.protocols import Outcome, Params, Weights

RANGE_RATE = 0.01


class Running(NamedTuple):
    """Running averages that are updated with the weights, but not by a gradient."""

    slow_value: Any  # weights of a copy of the critic that lags behind
    return_range: Float[Array, " 2"]  # running 5th and 95th percentiles


@dataclass(frozen=True)
class Imagination:
    agent: ActorCritic
    objective: Objective

    def initial(self, weights: Weights) -> Running:
        return Running(weights["value"], jnp.zeros(2))

    def loss(
        self, params: Params, running: Running, beliefs: Any, batch: Batch, key: Array
    ) -> tuple[dict[str, Array], Running]:
        """`beliefs` are the model's over `batch`, time first."""
        agent, config, frozen = self.agent, self.agent.config, stop_gradient(params)
        pick_key, rollout_key = jax.random.split(key)
        count = batch.first.size
        picked = jax.random.permutation(pick_key, count)[: config.starts or count]
        starts = jax.tree.map(lambda x: stop_gradient(x).reshape(count, -1)[picked], beliefs)

        # With the "dynamics" gradient, the actor learns through the model and the critic, which stay fixed.
        by_dynamics = config.gradient == "dynamics"
        rollout_params = frozen._replace(actor=params.actor) if by_dynamics else frozen
        imagined, actions, outputs = self._rollout(rollout_params, starts, rollout_key)
        features, outcomes = agent.model.features(frozen, imagined), agent.model.predict(frozen, imagined)
        values, discounts = agent.value(frozen, features), self.objective.discount * outcomes.continues
        rewards = self._gain(frozen, outcomes)
        if config.novelty:
            rewards += config.novelty * self._novelty(frozen, imagined, batch)
        returns = lambda_returns(rewards[1:], discounts[1:], values[1:], config.trace_decay)
        weights, visited = stop_gradient((jnp.cumprod(discounts, 0)[:-1], features[:-1]))

        percentiles = jnp.percentile(stop_gradient(returns), jnp.array([5, 95]))
        return_range = optax.incremental_update(percentiles, running.return_range, RANGE_RATE)
        advantages = (returns - stop_gradient(values[:-1])) / jnp.maximum(1, jnp.diff(return_range))
        outputs = outputs if by_dynamics else agent.actor_outputs(params, visited)
        policy = agent.distribution(outputs)
        gains = advantages if by_dynamics else policy.log_prob(actions) * advantages
        gains += config.entropy * policy.entropy() - config.saturation * (outputs**2).sum(-1)

        slow = frozen._replace(value=running.slow_value)
        # Each term is named after the weights that it trains. Those of the actor's critic are `value`.
        terms = {
            "actor": -(weights * gains).mean(),
            "value": (weights * self._critic_loss(params, slow, visited, returns)).mean(),
        }
        if config.replay_weight:
            replayed = self._replay_loss(params, slow, beliefs, batch.time_first(), picked, returns[0])
            terms["replayed_value"] = config.replay_weight * replayed
        slow_value = optax.incremental_update(frozen.value, running.slow_value, config.slow_rate)
        return terms, Running(slow_value, return_range)

    def _rollout(self, params: Params, starts: Any, key: Array) -> tuple[Any, Array, Array]:
        """The beliefs [1+h n] including the starts, the actions [h n a], and the actor's raw outputs."""
        agent = self.agent

        def step(belief: Any, keys: Array) -> tuple[Any, tuple[Any, Array, Array]]:
            outputs = agent.actor_outputs(params, stop_gradient(agent.model.features(params, belief)))
            action = agent.distribution(outputs).draw(keys[0])
            belief = agent.model.imagine(params, belief, agent.taken(action), keys[1])
            return belief, (belief, action, outputs)

        later, actions, outputs = jax.lax.scan(
            step, starts, jax.random.split(key, (agent.config.horizon, 2))
        )[1]
        return jax.tree.map(lambda a, b: jnp.concatenate([a[None], b]), starts, later), actions, outputs

    def _gain(self, params: Params, outcomes: Outcome) -> Array:
        """The planners' objective in the env's units. Without collisions, it is the reward."""
        return params.scales.reward * self.objective.gain(params.scales, outcomes)

    def _novelty(self, params: Params, beliefs: Any, batch: Batch) -> Array:
        """How far observations lie from the mean of those seen. It is 0 for a batch whose rewards differ."""
        scales = params.scales
        distance = (self.agent.model.decode(params, beliefs) - scales.obs_mean) / scales.obs_std
        rewards = jnp.where(batch.first, jnp.nan, batch.reward)
        is_flat = jnp.nanmax(rewards) == jnp.nanmin(rewards)
        return is_flat * scales.reward * jnp.log1p(distance**2).mean(-1)

    def _critic_loss(self, params: Params, slow: Params, features: Array, returns: Array) -> Array:
        code, outputs = self.agent.value_code(params.scales), self.agent.value_outputs(params, features)
        targets = stop_gradient((returns, self.agent.value(slow, features)))
        return code.loss(outputs, targets[0]) + code.loss(outputs, targets[1])

    def _replay_loss(
        self, params: Params, slow: Params, beliefs: Any, rows: Batch, picked: Array, imagined: Array
    ) -> Array:
        """The critic's loss on real rewards, bootstrapped from imagined returns. It trains the model too."""
        features = self.agent.model.features(params, beliefs)
        values = self.agent.value(slow, features).ravel().at[picked].set(imagined).reshape(rows.first.shape)
        real = Outcome(rows.reward, rows.cost, clearance=jnp.nan_to_num(rows.clearance, nan=jnp.inf))
        gains, discounts = self._gain(params, real), self.objective.discount * rows.continues
        returns, valid = replay_returns(gains, discounts, values, rows.first, self.agent.config.trace_decay)
        return (valid * self._critic_loss(params, slow, features[:-1], returns)).mean()
