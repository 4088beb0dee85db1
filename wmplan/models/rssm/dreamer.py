"""The RSSM's layers and losses as in DreamerV3 (Hafner et al., 2025)."""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array

from wmplan.core import hardware
from wmplan.core.episode import Batch
from wmplan.core.protocols import Outcome, Scales
from wmplan.models.rssm.latents import Belief, Categorical, Filtered
from wmplan.nn.convolutions import ConvDecoder, ConvEncoder
from wmplan.nn.normed import BlockGru, NormedMlp, Stack
from wmplan.nn.outputs import TwoHot, symexp, symlog

if TYPE_CHECKING:
    from wmplan.models.rssm.model import Rssm

_REWARD = TwoHot(255)


class DreamerLayers(nnx.Module):
    distribution = Categorical

    def __init__(self, config: "Rssm", rngs: nnx.Rngs) -> None:
        spec, deter, stoch, hidden = config.spec, config.deter, self.stoch_size(config), config.hidden
        features, units = deter + stoch, config.head_hidden
        self.image, self.classes, self.noise_size = spec.image, config.classes, config.latents
        self.kl_weight, self.free_nats = config.kl_weight, config.free_nats
        self.continue_discount = config.continue_discount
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

    @staticmethod
    def stoch_size(config: "Rssm") -> int:
        return config.latents * config.classes

    @classmethod
    def feature_size(cls, config: "Rssm") -> int:
        return config.deter + cls.stoch_size(config)

    def features(self, scales: Scales, belief: Belief) -> Array:
        return jnp.concatenate(belief, -1)

    def encode(self, scales: Scales, obs: Array) -> Array:
        return self.encoder(obs / 255 - 0.5 if self.image else symlog(obs))

    def encode_window(self, scales: Scales, obs: Array) -> Array:
        return self.encode(scales, obs)

    def advance(self, scales: Scales, belief: Belief, action: Array) -> tuple[Array, Categorical]:
        deter = self.cell(belief.deter, belief.stoch, action)
        return deter, Categorical.of(self.prior(deter), self.classes)

    def correct(self, scales: Scales, deter: Array, encoded: Array) -> Categorical:
        return Categorical.of(self.posterior(jnp.concatenate([deter, encoded], -1)), self.classes)

    def decode(self, scales: Scales, belief: Belief) -> Array:
        decoded = self.decoder(jnp.concatenate(belief, -1))
        return 255 * decoded if self.image else symexp(decoded)

    def predict(self, scales: Scales, belief: Belief) -> Outcome:
        features = jnp.concatenate(belief, -1)
        reward = _REWARD.mean(self.reward(features))
        return Outcome(
            reward=reward,
            cost=self._collision_chance(scales, features),
            continues=jax.nn.sigmoid(self.continues(features)[..., 0]) / self.continue_discount,
            clearance=jnp.full_like(reward, jnp.inf),
            penalty=jnp.zeros_like(reward),
        )

    def _collision_chance(self, scales: Scales, features: Array) -> Array:
        def chance() -> Array:
            return jax.nn.sigmoid(self.collision(features)[..., 0]) * scales.has_cost

        if hardware.on_accelerator():  # a branch would cost more there than the head does
            return chance()
        return jax.lax.cond(scales.has_cost > 0, chance, lambda: jnp.zeros(features.shape[:-1]))

    def surprise(self, scales: Scales, prior: Categorical, posterior: Categorical) -> Array:
        return posterior.kl(prior).sum(-1)

    def losses(self, scales: Scales, filtered: Filtered, rows: Batch, key: Array) -> dict[str, Array]:
        features = jnp.concatenate(filtered.beliefs, -1)
        # The same prior again, for all rows at once. The one inside the scan is then never computed.
        filtered = filtered._replace(prior=Categorical.of(self.prior(filtered.beliefs.deter), self.classes))
        dynamics, representation = (jnp.maximum(kl.sum(-1), self.free_nats) for kl in filtered.divergences())
        target = rows.obs / 255 if self.image else symlog(rows.obs)
        binary = optax.sigmoid_binary_cross_entropy
        terms = {
            "dynamics": dynamics,
            "representation": self.kl_weight * representation,
            "observation": ((self.decoder(features) - target) ** 2).sum(-1),
            "reward": _REWARD.loss(self.reward(features), rows.reward),
            "continue": binary(self.continues(features)[..., 0], self.continue_discount * rows.continues),
            "collision": scales.has_cost * binary(self.collision(features)[..., 0], rows.cost),
        }
        return {name: term.mean() for name, term in terms.items()}
