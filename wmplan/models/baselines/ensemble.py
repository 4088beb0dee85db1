"""A probabilistic ensemble of one-step networks, as in PETS (Chua et al., 2018).

It has no memory, so it suits tasks whose observation is the whole state.
"""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from msgspec import Meta

from wmplan.core.episode import Batch
from wmplan.core.errors import InputError
from wmplan.core.options import Count, NonNegative, Rule
from wmplan.core.protocols import Outcome, Params
from wmplan.core.spec import Spec
from wmplan.models import heads
from wmplan.models.base import NetworkModel
from wmplan.nn.layers import Mlp, Network


class Belief(NamedTuple):
    obs: Float[Array, " o"]  # normalised
    outputs: Float[Array, "members 5"]  # each member's heads, for the step that led here
    disagreement: Float[Array, ""]  # of the members' changes on that step


@dataclass
class Ensemble(NetworkModel[Mlp]):
    """A probabilistic ensemble whose disagreement is a penalty in planning."""

    spec: Spec
    members: Annotated[int, Meta(ge=2, le=64)] = 4
    hidden: Count = 64
    layers: Annotated[int, Meta(ge=1, le=16)] = 2
    disagreement_weight: Annotated[NonNegative, Rule.EVALUATE] = 1.0

    def __post_init__(self) -> None:
        if self.spec.image:
            raise InputError("The ensemble predicts state observations. From pixels, use model.kind=rssm.")
        inputs, outputs = self.spec.obs_size + self.spec.actions.size, 2 * self.spec.obs_size + heads.SIZE
        self._network = Network(lambda rngs: Mlp(inputs, [self.hidden] * self.layers, outputs, rngs))

    def init(self, key: Array) -> Any:
        return jax.vmap(self._network.init)(jax.random.split(key, self.members))

    def _member(self, weights: Any, obs: Array, action: Array) -> tuple[Array, Array, Array]:
        """Mean and log standard deviation of the change, and the heads."""
        output = self._network.bind(weights)(jnp.concatenate([obs, action], -1))
        mean, raw, outputs = jnp.split(output, [self.spec.obs_size, 2 * self.spec.obs_size], -1)
        return mean, heads.bounded_log_std(raw), outputs

    def initial(self, params: Params) -> Belief:
        return Belief(jnp.zeros(self.spec.obs_size), jnp.zeros((self.members, heads.SIZE)), jnp.zeros(()))

    def observe(self, params: Params, belief: Belief, action: Array, obs: Array, key: Array | None) -> Belief:
        return self.imagine(params, belief, action, None)._replace(obs=heads.normalise(params.scales, obs))

    def imagine(self, params: Params, belief: Belief, action: Array, key: Array | None) -> Belief:
        """Without a key, the members' mean. With one, a draw from one member, chosen anew each step."""
        means, log_stds, outputs = jax.vmap(self._member, (0, None, None))(params.weights, belief.obs, action)
        change = means.mean(0)
        scale = heads.typical_change(params.scales)
        if key is not None:
            member_key, noise_key = jax.random.split(key)
            member = jax.random.randint(member_key, (), 0, self.members)
            change = means[member] + jnp.exp(log_stds[member]) * jax.random.normal(noise_key, change.shape)
        disagreement = jnp.sqrt((means.var(0) * (scale > 0)).mean() + 1e-12)
        return Belief(belief.obs + scale * change, outputs, disagreement)

    def predict(self, params: Params, belief: Belief) -> Outcome:
        mean = Outcome._make(jnp.mean(values) for values in heads.outcome(params.scales, belief.outputs))
        return mean._replace(penalty=self.disagreement_weight * belief.disagreement)

    def decode(self, params: Params, belief: Belief) -> Array:
        return heads.denormalise(params.scales, belief.obs)

    def loss(self, params: Params, batch: Batch, key: Array) -> dict[str, Array]:
        obs = heads.normalise(params.scales, batch.obs)
        scale = heads.typical_change(params.scales)
        arrivals: Batch = jax.tree.map(lambda x: x[:, 1:], batch)
        target = jnp.diff(obs, axis=1) / jnp.where(scale > 0, scale, 1)
        mean, log_std, outputs = jax.vmap(self._member, (0, None, None))(
            params.weights, obs[:, :-1], arrivals.action
        )
        std = jnp.exp(log_std)
        likelihood = jax.lax.stop_gradient(std) * heads.gaussian_nll(log_std, mean - target, std)
        # Each member sees its own random subset of the windows, so members disagree where data is scarce.
        mask = ~arrivals.first & jax.random.bernoulli(key, 0.7, (self.members, len(obs), 1))
        terms = {"observation": likelihood.mean(-1)} | heads.losses(params.scales, outputs, arrivals)
        return {name: heads.masked_mean(values, mask) for name, values in terms.items()}
