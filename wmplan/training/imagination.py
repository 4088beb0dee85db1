"""The losses of an actor and a critic that learn inside the model (Hafner et al., 2025)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Float

from wmplan.agents.actor_critic import ActorCritic
from wmplan.agents.objective import Objective
from wmplan.agents.returns import lambda_returns, replay_returns
from wmplan.core.episode import Batch
from wmplan.core.protocols import Params, Weights
from wmplan.training import chunked
from wmplan.training.actor_losses import Running, gains_and_discounts, regularisers, replayed_outcomes
from wmplan.training.bonuses import distance_bonus


class _Arrival(NamedTuple):
    """What the model expects on reaching a belief."""

    gain: Array
    discount: Array


class _Rollouts(NamedTuple):
    visited: Float[Array, "h n features"]  # before each step
    projected: Float[Array, "h n width"]  # by the actor's first layer
    outputs: Float[Array, "h n outputs"]  # of the actor
    actions: Float[Array, "h n a"]
    arrivals: _Arrival  # [h n] after each step
    last: Float[Array, "n features"]


class _Valued(NamedTuple):
    rollouts: _Rollouts
    weights: Float[Array, "h n"]  # the discounted chance of reaching each visited belief
    returns: Float[Array, "h n"]
    values: Float[Array, "h n"]
    critic_loss: Float[Array, ""]


@jax.custom_jvp
def _known(again: Array, value: Array) -> Array:
    """`value`, with the gradient of `again`, which must equal it. XLA then never computes `again`."""
    return value


_known.defjvps(lambda change, *_: change, None)


@dataclass(frozen=True)
class Imagination:
    agent: ActorCritic
    objective: Objective

    def loss(
        self, params: Params, running: Running, beliefs: Any, batch: Batch, key: Array
    ) -> tuple[dict[str, Array], Running]:
        """`beliefs` are the model's over `batch`, time first."""
        config = self.agent.config
        pick_key, rollout_key = jax.random.split(key)
        count = batch.first.size
        starts = jax.tree.map(lambda x: stop_gradient(x).reshape(count, -1), beliefs)
        picked = None
        if 0 < config.starts < count:
            picked = jax.random.permutation(pick_key, count)[: config.starts]
            starts = jax.tree.map(lambda x: x[picked], starts)

        running = running.with_critic(stop_gradient(params.value), config.slow_rate)
        slow = stop_gradient(params)._replace(value=running.slow_value)
        valued = self._valued(params, slow, starts, batch, rollout_key)
        running = running.with_returns(valued.returns)
        spread = jnp.maximum(1, jnp.diff(running.return_range))
        actor_loss = self._dynamics_loss if config.gradient == "dynamics" else self._reinforce_loss
        # Each term is named after the weights that it trains. Those of the actor's critic are `value`.
        terms = {"actor": actor_loss(params, valued, spread), "value": valued.critic_loss}
        if config.replay_weight:
            replayed = self._replay_loss(params, slow, beliefs, batch.time_first(), picked, valued.returns[0])
            terms["replayed_value"] = config.replay_weight * replayed
        return terms, running

    def _rollouts(self, params: Params, starts: Any, batch: Batch, key: Array) -> _Rollouts:
        agent = self.agent
        first = agent.model.features(params, starts)
        all_at_once = chunked.all_at_once(agent.config.horizon, len(first))

        def step(now: tuple[Any, Array], keys: Array) -> tuple[tuple[Any, Array], tuple[Any, ...]]:
            belief, features = now
            actor = agent.actor_network(params)
            projected = actor.project(stop_gradient(features))
            outputs = actor.finish(projected)
            action = agent.distribution(outputs).draw(keys[0])
            belief = agent.model.imagine(params, belief, agent.taken(action), keys[1])
            reached = belief if all_at_once else self._arrival(params, belief, batch)
            found = features, projected, outputs, action
            return (belief, agent.model.features(params, belief)), (found, reached)

        keys = jax.random.split(key, (agent.config.horizon, 2))
        (_, last), ((visited, projected, outputs, actions), reached) = jax.lax.scan(
            step, (starts, first), keys
        )
        arrivals = self._arrival(params, reached, batch) if all_at_once else reached
        return _Rollouts(visited, projected, outputs, actions, arrivals, last)

    def _arrival(self, params: Params, beliefs: Any, batch: Batch) -> _Arrival:
        outcomes = self.agent.model.predict(params, beliefs)
        gain, discount = gains_and_discounts(self.objective, params.scales, outcomes)
        if weight := self.agent.config.distance_bonus:
            gain += weight * distance_bonus(params.scales, self.agent.model.decode(params, beliefs), batch)
        return _Arrival(gain, discount)

    def _valued(self, params: Params, slow: Params, starts: Any, batch: Batch, key: Array) -> _Valued:
        """Rollouts from `starts`, their lambda-returns, and the critic's loss on them."""
        agent = self.agent
        frozen = stop_gradient(params)
        # With the "dynamics" gradient, the actor learns through the model and the critic, which stay fixed.
        actor = params.actor if agent.config.gradient == "dynamics" else frozen.actor
        rollouts = self._rollouts(frozen._replace(actor=actor), starts, batch, key)
        visited, arrivals, last = stop_gradient((rollouts.visited, rollouts.arrivals, rollouts.last))
        at_start = self._arrival(frozen, starts, batch).discount
        weights = jnp.cumprod(jnp.concatenate([at_start[None], arrivals.discount[:-1]]), 0)

        def loss(value: Weights, beyond: tuple[Array, Array], rows: Any) -> tuple[Array, Any]:
            visited, arrivals, weights = rows
            outputs = agent.value_outputs(slow._replace(value=value), visited)
            values = agent.value_code(slow.scales).mean(stop_gradient(outputs))
            later = jnp.concatenate([values[1:], beyond[1][None]])
            returns = lambda_returns(
                arrivals.gain, arrivals.discount, later, agent.config.trace_decay, beyond[0]
            )
            errors = weights * self._critic_loss(slow, visited, outputs, returns)
            return errors.mean(), ((returns[0], values[0]), (returns, values))

        beyond = (agent.value(frozen, last),) * 2
        critic_loss, (returns, values) = chunked.mean_loss(
            loss, params.value, beyond, (visited, arrivals, weights)
        )
        return _Valued(rollouts, weights, returns, values, critic_loss)

    def _dynamics_loss(self, params: Params, valued: _Valued, spread: Array) -> Array:
        """Works the returns out again, this time with their gradient."""
        visited, _, outputs, _, arrivals, last = valued.rollouts
        later = self.agent.value(stop_gradient(params), jnp.concatenate([visited[1:], last[None]]))
        returns = lambda_returns(arrivals.gain, arrivals.discount, later, self.agent.config.trace_decay)
        gains = (returns - valued.values) / spread + regularisers(self.agent, outputs)
        return -(valued.weights * gains).mean()

    def _reinforce_loss(self, params: Params, valued: _Valued, spread: Array) -> Array:
        agent = self.agent
        advantages = (valued.returns - valued.values) / spread

        def loss(actor: Weights, _: None, rows: Any) -> tuple[Array, Any]:
            visited, projected, actions, weights, advantages = rows
            network = agent.actor_network(params._replace(actor=actor))
            outputs = network.finish(_known(network.project(visited), projected))
            gains = agent.distribution(outputs).log_prob(actions) * advantages + regularisers(agent, outputs)
            return -(weights * gains).mean(), (None, None)

        rollouts = valued.rollouts
        rows = rollouts.visited, rollouts.projected, rollouts.actions, valued.weights, advantages
        return chunked.mean_loss(loss, params.actor, None, rows)[0]

    def _critic_loss(self, slow: Params, features: Array, outputs: Array, returns: Array) -> Array:
        """Draws the critic's `outputs` for `features` toward the returns, and toward its slow copy."""
        code = self.agent.value_code(slow.scales)
        slow_values = self.agent.value(slow, features)
        return code.loss(outputs, stop_gradient(returns)) + code.loss(outputs, stop_gradient(slow_values))

    def _replay_loss(
        self, params: Params, slow: Params, beliefs: Any, rows: Batch, picked: Array | None, imagined: Array
    ) -> Array:
        """The critic's loss on real rewards, bootstrapped from imagined returns. It trains the model too."""
        features = self.agent.model.features(params, beliefs)
        if picked is not None:
            imagined = self.agent.value(slow, features).ravel().at[picked].set(imagined)
        values = imagined.reshape(rows.first.shape)
        gains, discounts = gains_and_discounts(self.objective, params.scales, replayed_outcomes(rows))
        returns, valid = replay_returns(gains, discounts, values, rows.first, self.agent.config.trace_decay)
        outputs = self.agent.value_outputs(params, features[:-1])
        return (valid * self._critic_loss(slow, features[:-1], outputs, returns)).mean()
