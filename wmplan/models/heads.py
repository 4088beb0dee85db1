"""The outputs that every learned model shares: reward, collision, continuation and clearance."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from wmplan.core.episode import Batch
from wmplan.core.protocols import Outcome, Scales

SIZE = 4
_RARE = 4.0  # logit offset: collisions and terminations start out unlikely
_OBS_LIMIT = 20.0  # standard deviations; a channel that starts to vary must not blow the network up


def normalise(scales: Scales, obs: Array) -> Array:
    return jnp.clip((obs - scales.obs_mean) / scales.obs_std, -_OBS_LIMIT, _OBS_LIMIT)


def denormalise(scales: Scales, obs: Array) -> Array:
    return obs * scales.obs_std + scales.obs_mean


def typical_change(scales: Scales) -> Array:
    """Of each normalised channel over one step."""
    return scales.change_std / scales.obs_std


def soft_abs(error: Array, knee: float = 0.05) -> Array:
    """Like |error|, so that small errors still teach and a rare bounce does not swamp the rest."""
    return jnp.sqrt(error**2 + knee**2) - knee


def outcome(scales: Scales, raw: Float[Array, "*n 4"]) -> Outcome:
    reward, cost, continues, clearance = jnp.moveaxis(raw, -1, 0)
    return Outcome(
        reward=reward * scales.reward,
        cost=jax.nn.sigmoid(cost - _RARE) * scales.has_cost,
        continues=jax.nn.sigmoid(continues + _RARE),
        clearance=jnp.where(scales.clearance > 0, clearance * scales.clearance, jnp.inf),
    )


def losses(scales: Scales, raw: Float[Array, "*n 4"], batch: Batch) -> dict[str, Float[Array, "*n"]]:
    reward, cost, continues, clearance = jnp.moveaxis(raw, -1, 0)
    known = jnp.isfinite(batch.clearance) & (scales.clearance > 0)
    # Far from everything the exact distance is of no use, so the target is capped at the mean.
    target = jnp.where(known, jnp.minimum(batch.clearance / scales.clearance, 1), 0)
    return {
        "reward": optax.huber_loss(reward, batch.reward / scales.reward),
        "collision": optax.sigmoid_binary_cross_entropy(cost - _RARE, batch.cost),
        "continue": optax.sigmoid_binary_cross_entropy(continues + _RARE, batch.continues),
        "clearance": 2 * known * soft_abs(clearance - target),
    }


def masked_mean(values: Array, mask: Array) -> Array:
    mask = jnp.broadcast_to(mask, values.shape)
    return (values * mask).sum() / jnp.maximum(mask.sum(), 1)
