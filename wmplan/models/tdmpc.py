"""A latent model in the style of TD-MPC2 (Hansen et al., 2024), small enough for a CPU.

It has no memory and reconstructs nothing: its latents are trained to predict their successors, the
reward and a critic's value. `decode` is a probe, and no gradient passes from it into the model.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax.lax import stop_gradient
from jaxtyping import Array, Float
from msgspec import Meta

from wmplan.core.episode import Batch
from wmplan.core.errors import InputError
from wmplan.core.options import Count, NonNegative
from wmplan.core.protocols import Outcome, Params, Scales
from wmplan.core.repeat import select
from wmplan.core.spec import Spec
from wmplan.models import heads
from wmplan.models.base import NetworkModel
from wmplan.nn.layers import Mlp, Network, zero_linear
from wmplan.nn.normed import NormedMlp, Stack
from wmplan.nn.outputs import SymlogTwoHot
from wmplan.nn.simplices import GROUP, simplices

_STEP = 0.3  # scales the predicted change of a latent, which is small beside the latent
_REWARDS = SymlogTwoHot(64, 8.0)
_EVENTS = heads.SIZE - 2  # the outputs of the shared heads that are not rewards


class Belief(NamedTuple):
    latent: Float[Array, "*n latent"]
    expected: Float[Array, "*n latent"]  # what the dynamics predicted for `latent`
    outcome: Float[Array, "*n 5"]  # of the step that led here, as `heads.outcome` reads it
    missed: Float[Array, "*n o"]  # the probe's error on the last real observation


class _Layers(nnx.Module):
    def __init__(self, config: "Tdmpc", rngs: nnx.Rngs) -> None:
        spec, latent, hidden = config.spec, config.latent, config.hidden
        self.encoder = NormedMlp(spec.obs_size, hidden, 1, latent, rngs)
        self.norm = nnx.RMSNorm(latent, epsilon=1e-4, rngs=rngs)
        self.trunk = Stack(latent + spec.actions.size, hidden, config.depth, rngs)
        self.dynamics = zero_linear(hidden, latent, rngs)
        self.heads = zero_linear(hidden, _REWARDS.size + _EVENTS, rngs)
        self.probe = Mlp(latent, [hidden // 2 + 1], spec.obs_size, rngs)

    def encode(self, scales: Scales, obs: Array) -> Array:
        return self.norm(self.encoder(jnp.arcsinh((obs - scales.obs_mean) / (2 * heads.spread(scales)))))

    def advance(self, latent: Array, action: Array) -> tuple[Array, Array]:
        """The next latent, and the outputs of the heads."""
        x = self.trunk(jnp.concatenate([simplices(latent), action], -1))
        # A small network that predicts the whole latent errs by about as much as one step changes it.
        return latent + _STEP * self.dynamics(x), self.heads(x)

    def decode(self, scales: Scales, latent: Array) -> Array:
        return heads.denormalise(scales, self.probe(GROUP * simplices(latent) - 1))


def _raw_outcome(scales: Scales, outputs: Array) -> Float[Array, "*n 5"]:
    reward = _REWARDS.mean(outputs[..., :-_EVENTS])[..., None] / scales.reward
    return jnp.concatenate([reward, reward, outputs[..., -_EVENTS:]], -1)


@dataclass
class Tdmpc(NetworkModel[_Layers]):
    """Learns latents that predict reward and value, with no decoder and no memory."""

    spec: Spec
    latent: Annotated[int, Meta(ge=GROUP, multiple_of=GROUP)] = 128
    hidden: Count = 192
    depth: Count = 2
    consistency_weight: NonNegative = 20.0
    value_weight: NonNegative = 0.05  # of the gradient that a critic with actor.gradient=q sends back

    def __post_init__(self) -> None:
        if self.spec.image:
            raise InputError("The model 'tdmpc' reads states. From pixels, use model.kind=rssm or jepa.")
        self.feature_size = self.latent
        self._network = Network(lambda rngs: _Layers(self, rngs))

    def initial(self, params: Params) -> Belief:
        return Belief(*map(jnp.zeros, (self.latent, self.latent, heads.SIZE, self.spec.obs_size)))

    def observe(self, params: Params, belief: Belief, action: Array, obs: Array, key: Array | None) -> Belief:
        layers = self._network.bind(params.weights)
        latent = layers.encode(params.scales, obs)
        missed = obs - layers.decode(params.scales, latent)
        return self.imagine(params, belief, action, key)._replace(latent=latent, missed=missed)

    def imagine(self, params: Params, belief: Belief, action: Array, key: Array | None) -> Belief:
        latent, outputs = self._network.bind(params.weights).advance(belief.latent, action)
        return Belief(latent, latent, _raw_outcome(params.scales, outputs), belief.missed)

    def predict(self, params: Params, belief: Belief) -> Outcome:
        return heads.outcome(params.scales, belief.outcome)

    def decode(self, params: Params, belief: Belief) -> Array:
        return self._network.bind(params.weights).decode(params.scales, belief.latent) + belief.missed

    def features(self, params: Params, belief: Belief) -> Array:
        return simplices(belief.latent)

    def critic_features(self, params: Params, belief: Belief) -> Array:
        return optax.scale_gradient(simplices(belief.expected), self.value_weight)

    def surprise(self, params: Params, belief: Belief, action: Array, obs: Array) -> Array:
        seen = self.observe(params, belief, action, obs, None)
        return jnp.sqrt(((simplices(seen.latent) - simplices(seen.expected)) ** 2).mean())

    def loss_and_beliefs(self, params: Params, batch: Batch, key: Array) -> tuple[dict[str, Array], Belief]:
        """Each window is rolled out from its first row, and again from each reset."""
        layers = self._network.bind(params.weights)
        scales = params.scales
        rows = batch.time_first()
        latents = layers.encode(scales, rows.obs)
        later = Batch._make(column[1:] for column in rows)

        def step(latent: Array, row: tuple[Array, ...]) -> tuple[Array, tuple[Array, Array]]:
            encoded, action, first = row
            latent, outputs = layers.advance(latent, action)
            latent = select(first[:, None], encoded, latent)
            return latent, (latent, outputs)

        inputs = latents[1:], later.action, later.first
        expected, outputs = jax.lax.scan(step, latents[0], inputs, unroll=min(len(latents), 4))[1]
        raw = _raw_outcome(scales, outputs)
        errors = simplices(expected) - simplices(stop_gradient(latents[1:]))
        losses = heads.losses(scales, raw, later) | {
            "reward": _REWARDS.loss(outputs[..., :-_EVENTS], later.reward),
            "consistency": 10 * self.consistency_weight * (errors**2).mean(-1),
        }
        terms = {name: 0.1 * heads.masked_mean(loss, ~later.first) for name, loss in losses.items()}
        decoded = layers.decode(scales, stop_gradient(expected[0]))
        terms["probe"] = 0.1 * heads.soft_abs((decoded - later.obs[0]) / scales.obs_std).mean()
        expected = jnp.concatenate([latents[:1], expected])
        raw = jnp.concatenate([jnp.zeros_like(raw[:1]), raw])
        return terms, Belief(latents, expected, raw, jnp.zeros_like(rows.obs))
