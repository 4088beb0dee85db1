"""Bonuses for exploring, in the env's units of reward. Critics learn from them, and no score counts them."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from wmplan.core.episode import Batch
from wmplan.core.protocols import Scales

AT_REST = 0.01  # of a channel's typical change
_RESTING_SHARE = 0.25  # of the steps


def distance_bonus(scales: Scales, obs: Float[Array, "*n o"], batch: Batch) -> Float[Array, "*n"]:
    """How far observations lie from the mean of those seen. It is 0 for a batch whose rewards differ."""
    distance = (obs - scales.obs_mean) / scales.obs_std
    rewards = jnp.where(batch.first, jnp.nan, batch.reward)
    is_flat = jnp.nanmax(rewards) == jnp.nanmin(rewards)
    return is_flat * scales.reward * jnp.log1p(distance**2).mean(-1)


def change_bonus(scales: Scales, rows: Batch, objects_only: bool = False) -> Float[Array, "t b"]:
    """Above 0 where a step moves a channel by over twice its usual change, as touching an object does.

    An object is a channel that is often at rest, which the joints of a body that acts never are.
    """
    varies = scales.change_std > 0
    obs = jnp.asarray(rows.obs, jnp.float32)
    change = jnp.diff(obs, axis=0, prepend=obs[:1]) / jnp.where(varies, scales.change_std, jnp.inf)
    unusual = jnp.log(jnp.clip((change / 2) ** 2, 1, jnp.e**2))
    if objects_only:
        unusual *= (jnp.abs(change[1:]) < AT_REST).mean((0, 1)) > _RESTING_SHARE
    # Scale the bonus by the tenth percentile of absolute rewards, so that high rewards outweigh it.
    return jnp.percentile(jnp.abs(rows.reward), 10) * (unusual.sum(-1) / jnp.maximum(varies.sum(), 1))
