"""Obstacles that are learned from a collision flag, as shapes that a step's path may enter."""

import jax
import jax.numpy as jnp
from flax import nnx
from jax.lax import stop_gradient
from jaxtyping import Array, Float

from wmplan.core.episode import Batch
from wmplan.core.protocols import Scales
from wmplan.models import heads
from wmplan.nn.regions import Discs, Polytopes

_REPEATED = 0.15  # the weight of a collision that directly follows another


class Obstacles(nnx.Module):
    def __init__(self, obs: int, regions: int, pairs: int, openings: int, rngs: nnx.Rngs) -> None:
        self.regions = Polytopes(obs, regions, rngs)
        self.discs = Discs(obs, pairs)
        self.openings = Polytopes(obs, openings, rngs)

    def entered(
        self, scales: Scales, obs: Float[Array, "*n o"], arrival: Float[Array, "*n o"]
    ) -> tuple[Float[Array, "*n 1"], Float[Array, "*n shapes"]]:
        """The logit of a collision between two normalised observations, and which shapes are touched."""
        unit = scales.obs_std * heads.typical_change(scales).clip(0.1, 0.5)
        discs = self.discs(heads.denormalise(scales, obs), heads.denormalise(scales, arrival), unit)
        logits = jnp.concatenate([self.regions(obs, arrival), discs], -1)
        touched = stop_gradient(jax.nn.sigmoid(logits - heads.RARE))
        # A step collides if it enters a shape and is in no opening. Shapes alone first cover a whole wall,
        # door included, and then have no gradient that would split them.
        opened = jax.nn.logsumexp(self.openings.contain((obs + arrival) / 2), -1, keepdims=True)
        return -jnp.logaddexp(-jax.nn.logsumexp(logits, -1, keepdims=True), opened - 2 * heads.RARE), touched

    def input_norm(self) -> Float[Array, ""]:
        return self.regions.input_norm() + self.openings.input_norm()


def step_weights(rows: Batch) -> Float[Array, "t-1 b"]:
    """0 across a reset. Repeated collisions at one spot add little information, so they weigh less."""
    return ~rows.first[1:] * jnp.where(rows.cost[1:] * rows.cost[:-1] > 0, _REPEATED, 1)
