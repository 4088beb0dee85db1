"""The residual layers for images: an encoder's outputs stand in the place of the observation channels."""

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from wmplan.core.protocols import Scales
from wmplan.models import heads
from wmplan.models.recurrent import lead_in
from wmplan.models.rssm.latents import Belief
from wmplan.models.rssm.residual import EXTRA_UNIT, ResidualLayers
from wmplan.nn.patches import KeypointDecoder, KeypointEncoder

if TYPE_CHECKING:
    from wmplan.models.rssm.model import Rssm


class KeypointLayers(ResidualLayers):
    def __init__(self, config: "Rssm", rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs)
        self.encoder = KeypointEncoder(config.spec.image, config.cnn_depth, config.keypoints, rngs)

    def _make_decoder(self, config: "Rssm", inputs: int, rngs: nnx.Rngs) -> Any:
        return KeypointDecoder(inputs, config.spec.image, config.cnn_depth, config.keypoints, rngs)

    @staticmethod
    def observed_size(config: "Rssm") -> int:
        return KeypointEncoder.outputs(config.keypoints)

    def unit(self, scales: Scales) -> Float[Array, " stoch"]:
        return jnp.full(self.obs_size + self.extra_size, EXTRA_UNIT)

    def encode(self, scales: Scales, obs: Array) -> Array:
        return self.encoder((obs - scales.obs_mean) / 64)

    def encode_window(self, scales: Scales, obs: Float[Array, "t b o"]) -> Array:
        # The later rows are mostly targets, and the encoder's gradient is the slowest part of an update.
        early, late = (self.encode(scales, part) for part in jnp.split(obs, [lead_in(len(obs))]))
        return jnp.concatenate([early, jax.lax.stop_gradient(late)])

    def decode(self, scales: Scales, belief: Belief) -> Array:
        return scales.obs_mean + heads.contrast(scales) * self._decoded(belief)

    def _decoded(self, belief: Belief) -> Array:
        points = belief.stoch[..., : self.obs_size // 2]
        return self.decoder(jnp.concatenate(belief, -1), points)

    def _errors(self, scales: Scales, observed: Belief, imagined: Belief, obs: Array) -> tuple[Array, Array]:
        """The pixel error on one row of each window, and the rollout's error in the encoder's outputs."""
        windows = jnp.arange(obs.shape[1])
        rows = jnp.where(windows % 3, 0, windows // 3 % len(obs))  # row 0 is never imagined
        chosen, target = jax.tree.map(lambda x: x[rows, windows], (imagined, obs))
        error = self._decoded(chosen) - (target - scales.obs_mean) / heads.contrast(scales)
        drift = self._distance(scales, imagined.stoch, jax.lax.stop_gradient(observed.stoch))
        return error**2, drift.mean(-1)
