"""An actor whose critic values a belief and an action. training/q_learning.py trains them."""

from typing import Any

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from wmplan.agents.actor import Choice
from wmplan.agents.actor_critic import ActorConfig, ActorCritic
from wmplan.core import optional
from wmplan.core.protocols import LatentModel, Params
from wmplan.core.spec import Actions
from wmplan.nn.layers import Network
from wmplan.nn.normed import NormedMlp


class _Twins(nnx.Module):
    def __init__(self, inputs: int, config: ActorConfig, outputs: int, rngs: nnx.Rngs) -> None:
        self.first, self.second = (
            NormedMlp(inputs, config.hidden, config.depth, outputs, rngs, out_scale=0) for _ in range(2)
        )

    def __call__(self, x: Array) -> Array:
        return jnp.stack([self.first(x), self.second(x)])


class QActorCritic(ActorCritic):
    def __init__(self, config: ActorConfig, model: LatentModel, actions: Actions, discount: float) -> None:
        super().__init__(config, model, actions, discount)
        # With Discrete actions there is an output for each, so that all are valued in one pass.
        reads_afterstate = not (actions.discrete or optional.critic_features(model))
        self._afterstate = optional.afterstate(model) if reads_afterstate else None
        inputs = model.feature_size * (2 if self._afterstate else 1) + actions.size * (not actions.discrete)
        outputs = self._bins * (actions.size if actions.discrete else 1)
        self._critic = Network(lambda rngs: _Twins(inputs, config, outputs, rngs))

    def critic_inputs(self, params: Params, belief: Any, action: Array) -> Float[Array, "*n features"]:
        """Given where the action leads, the critic need not learn the dynamics from rewards alone."""
        features = self.model.features(params, belief)
        if not self._afterstate:
            return features
        return jnp.concatenate([features, self._afterstate(params, belief, action)], -1)

    def q_outputs(self, params: Params, features: Array, action: Array) -> Float[Array, "2 *n bins"]:
        if self._actions.discrete:
            return (self._by_choice(params, features) * action[..., None]).sum(-2)
        return self._critic.bind(params.value)(jnp.concatenate([features, action], -1))

    def values(self, params: Params, belief: Any, outputs: Array, key: Array | None) -> Float[Array, "2 *n"]:
        """Each twin's value of the actor's `outputs`: of a drawn action, or without a key the likeliest."""
        code = self.value_code(params.scales)
        policy = self.distribution(outputs)
        if isinstance(policy, Choice):  # the expectation needs no draw
            by_choice = self._by_choice(params, self.model.features(params, belief))
            return (code.mean(by_choice) * jnp.exp(policy.log_probs)).sum(-1)
        action = self.taken(policy.draw(key))
        return code.mean(self.q_outputs(params, self.critic_inputs(params, belief, action), action))

    def belief_value(self, params: Params, belief: Any) -> Float[Array, "*n"]:
        outputs = self.actor_outputs(params, self.model.features(params, belief))
        return self.values(params, belief, outputs, None).mean(0)

    def _by_choice(self, params: Params, features: Array) -> Float[Array, "2 *n a bins"]:
        outputs = self._critic.bind(params.value)(features)
        return outputs.reshape(*outputs.shape[:-1], self._actions.size, -1)


def make_actor_critic(config: ActorConfig, model: Any, actions: Actions, discount: float) -> ActorCritic:
    kind = QActorCritic if config.gradient == "q" else ActorCritic
    return kind(config, model, actions, discount)
