"""DreamerV3's world model (Hafner et al., 2025): its layers, losses and options."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array
from msgspec import Meta

from wmplan.core import hardware
from wmplan.core.episode import Batch
from wmplan.core.errors import InputError
from wmplan.core.options import Count, NonNegative
from wmplan.core.protocols import Outcome, Scales
from wmplan.core.spec import Spec
from wmplan.models.dreamerv3.categorical import Categorical
from wmplan.models.state_space import Belief, Filtered, StateSpaceModel
from wmplan.nn.convolutions import ConvDecoder, ConvEncoder
from wmplan.nn.layers import Network
from wmplan.nn.normed import BlockGru, NormedMlp, Stack
from wmplan.nn.outputs import TwoHot, symexp, symlog

_REWARD = TwoHot(255)


@dataclass
class DreamerV3(StateSpaceModel):
    """DreamerV3's world model, with a block GRU and categorical latents."""

    spec: Spec
    deter: Count = 32
    hidden: Count = 64
    head_hidden: Count = 96
    depth: Count = 1  # hidden layers in the GRU
    blocks: Count = 8  # of the GRU
    latents: Count = 32  # categorical variables
    classes: Count = 4  # of each variable
    cnn_depth: Count = 16  # channels of the first convolution
    kl_weight: NonNegative = 0.1  # of the representation loss
    free_nats: NonNegative = 1.0
    continue_discount: Annotated[float, Meta(ge=0.5, le=1)] = 1.0  # in the continue head's target

    starts_from_beliefs = True

    def __post_init__(self) -> None:
        if self.deter % self.blocks:
            raise InputError(f"models.dreamerv3.deter must be a multiple of its blocks, {self.blocks}.")
        self._refuse_unused(on_states=["cnn_depth"])
        self.stoch_size = self.latents * self.classes
        self.feature_size = self.deter + self.stoch_size
        self._network = Network(lambda rngs: _Layers(self, rngs))

    def _for_cpu(self, step: Callable[..., Any]) -> Callable[..., Any]:
        """A CPU recomputes the norms and gates for the gradient faster than it stores them."""
        return jax.checkpoint(step, prevent_cse=False, policy=jax.checkpoint_policies.dots_saveable)


class _Layers(nnx.Module):
    distribution = Categorical

    def __init__(self, config: DreamerV3, rngs: nnx.Rngs) -> None:
        spec = config.spec
        deter, stoch, features = config.deter, config.stoch_size, config.feature_size
        hidden, units = config.hidden, config.head_hidden
        self.image = spec.image
        self.config = config
        self.noise_size = config.latents
        self.encoder: ConvEncoder | Stack
        self.decoder: ConvDecoder | NormedMlp
        if spec.image:
            self.encoder = ConvEncoder(spec.image, config.cnn_depth, rngs)
            self.decoder = ConvDecoder(
                (deter, stoch), spec.image, config.cnn_depth, units, config.blocks, rngs
            )
        else:
            self.encoder = Stack(spec.obs_size, units, 3, rngs)
            self.decoder = NormedMlp(features, units, 3, spec.obs_size, rngs)
        self.cell = BlockGru(deter, (stoch, spec.actions.size), hidden, config.blocks, config.depth, rngs)
        self.prior = NormedMlp(deter, hidden, 2, stoch, rngs)
        self.posterior = NormedMlp(deter + self.encoder.outputs, hidden, 1, stoch, rngs)
        self.reward = NormedMlp(features, units, 1, _REWARD.size, rngs, out_scale=0)
        self.continues = NormedMlp(features, units, 1, 1, rngs)
        self.collision = NormedMlp(features, units, 1, 1, rngs)

    def features(self, scales: Scales, belief: Belief) -> Array:
        return jnp.concatenate(belief, -1)

    def encode(self, scales: Scales, obs: Array) -> Array:
        return self.encoder(obs / 255 - 0.5 if self.image else symlog(obs))

    encode_window = encode

    def advance(self, scales: Scales, belief: Belief, action: Array) -> tuple[Array, Categorical]:
        deter = self.cell(belief.deter, belief.stoch, action)
        return deter, Categorical.of(self.prior(deter), self.config.classes)

    def correct(self, scales: Scales, deter: Array, encoded: Array) -> Categorical:
        return Categorical.of(self.posterior(jnp.concatenate([deter, encoded], -1)), self.config.classes)

    def decode(self, scales: Scales, belief: Belief) -> Array:
        decoded = self.decoder(jnp.concatenate(belief, -1))
        return 255 * decoded if self.image else symexp(decoded)

    def predict(self, scales: Scales, belief: Belief) -> Outcome:
        features = jnp.concatenate(belief, -1)
        reward = _REWARD.mean(self.reward(features))
        return Outcome(
            reward=reward,
            cost=self._collision_chance(scales, features),
            continues=jax.nn.sigmoid(self.continues(features)[..., 0]) / self.config.continue_discount,
            clearance=jnp.full_like(reward, jnp.inf),
            penalty=jnp.zeros_like(reward),
        )

    def _collision_chance(self, scales: Scales, features: Array) -> Array:
        def chance() -> Array:
            return jax.nn.sigmoid(self.collision(features)[..., 0]) * scales.has_cost

        if hardware.on_accelerator():  # a branch would cost more there than the head does
            return chance()
        return jax.lax.cond(scales.has_cost > 0, chance, lambda: jnp.zeros(features.shape[:-1]))

    def surprise(self, prior: Categorical, posterior: Categorical) -> Array:
        return posterior.kl(prior).sum(-1)

    def losses(self, scales: Scales, filtered: Filtered, rows: Batch, key: Array) -> dict[str, Array]:
        config = self.config
        features = jnp.concatenate(filtered.beliefs, -1)
        # Computing the prior for all rows at once is faster, and XLA then drops the one inside the scan.
        filtered = filtered._replace(prior=Categorical.of(self.prior(filtered.beliefs.deter), config.classes))
        dynamics, representation = filtered.divergences()
        target = rows.obs / 255 if self.image else symlog(rows.obs)
        binary = optax.sigmoid_binary_cross_entropy
        terms = {
            "dynamics": jnp.maximum(dynamics.sum(-1), config.free_nats),
            "representation": config.kl_weight * jnp.maximum(representation.sum(-1), config.free_nats),
            "observation": ((self.decoder(features) - target) ** 2).sum(-1),
            "reward": _REWARD.loss(self.reward(features), rows.reward),
            "continue": binary(self.continues(features)[..., 0], config.continue_discount * rows.continues),
            "collision": scales.has_cost * binary(self.collision(features)[..., 0], rows.cost),
        }
        return {name: term.mean() for name, term in terms.items()}
