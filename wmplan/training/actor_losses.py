"""What the two ways of training an actor and its critic share: `Imagination` and `QLearning`."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from wmplan.agents.actor_critic import ActorCritic
from wmplan.agents.objective import Objective
from wmplan.core.episode import Batch
from wmplan.core.protocols import Outcome, Scales, Weights

_RANGE_RATE = 0.01


class Running(NamedTuple):
    """Running averages that are updated with the weights, but not by a gradient."""

    slow_value: Any  # weights of a copy of the critic that lags behind
    return_range: Float[Array, " 2"]  # running 5th and 95th percentiles

    def with_critic(self, value: Weights, rate: float) -> Self:
        return self._replace(slow_value=optax.incremental_update(value, self.slow_value, rate))

    def with_returns(self, returns: Array) -> Self:
        latest = jnp.percentile(returns, jnp.array([5, 95]))
        return self._replace(return_range=optax.incremental_update(latest, self.return_range, _RANGE_RATE))


def replayed_outcomes(rows: Batch) -> Outcome:
    clearance = jnp.nan_to_num(rows.clearance, nan=jnp.inf)
    return Outcome(rows.reward, rows.cost, continues=rows.continues, clearance=clearance)


def gains_and_discounts(objective: Objective, scales: Scales, outcomes: Outcome) -> tuple[Array, Array]:
    """A gain is the planners' objective in the env's units. Without collisions, it is the reward."""
    return scales.reward * objective.gain(scales, outcomes), objective.discount * outcomes.continues


def regularisers(agent: ActorCritic, outputs: Array, added_to: Array | float = 0.0) -> Array:
    """The actor's entropy bonus, minus the penalty on its raw `outputs`."""
    entropy = agent.distribution(outputs).entropy()
    return added_to + agent.config.entropy * entropy - agent.config.saturation * (outputs**2).sum(-1)
