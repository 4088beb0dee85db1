"""What the learned models share: normalisation, losses, and the heads that predict an `Outcome`."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from wmplan.core.episode import Batch
from wmplan.core.protocols import Outcome, Scales

SIZE = 5
RARE = 4.0  # logit offset: collisions and terminations start out unlikely
_NEAR = 0.15  # of the typical clearance; the target is linear below this and logarithmic above
_MIN_LOG_STD, _MAX_LOG_STD = -4.0, 1.0
OBS_LIMIT = 20.0  # standard deviations; a channel that starts to vary must not blow the network up


def normalise(scales: Scales, obs: Array) -> Array:
    return jnp.clip((obs - scales.obs_mean) / scales.obs_std, -OBS_LIMIT, OBS_LIMIT)


def denormalise(scales: Scales, obs: Array) -> Array:
    return obs * scales.obs_std + scales.obs_mean


def contrast(scales: Scales) -> Array:
    """One standard deviation for all pixels, so that one which rarely changes is not magnified."""
    return jnp.sqrt(jnp.where(scales.change_std > 0, scales.obs_std**2, 0).mean() + 1)


def spread(scales: Scales) -> Float[Array, " o"]:
    """Each channel's scale. The floor keeps an object that has hardly moved yet from being magnified."""
    varying = jnp.where(scales.change_std > 0, scales.obs_std, jnp.nan)
    return jnp.maximum(scales.obs_std, 0.5 * jnp.nan_to_num(jnp.nanmedian(varying)))


def typical_change(scales: Scales) -> Array:
    """The typical change of each normalised channel over one step."""
    return scales.change_std / scales.obs_std


def soft_abs(error: Array, knee: float = 0.05) -> Array:
    """Like |error|, so that small errors keep a gradient and a rare large one does not dominate."""
    return jnp.sqrt(error**2 + knee**2) - knee


def bounded_log_std(raw: Array) -> Array:
    """The log of a standard deviation, in units of a typical step's change."""
    return _MIN_LOG_STD + (_MAX_LOG_STD - _MIN_LOG_STD) * jax.nn.sigmoid(raw)


def gaussian_nll(log_std: Array, error: Array, std: Array) -> Array:
    """The negative log likelihood, shifted so that its minimum is 0. `log_std` is in typical steps.

    Callers weight it by the standard deviation, so that hard steps keep a gradient (Seitzer et al., 2022).
    """
    return log_std - _MIN_LOG_STD + (error / std) ** 2 / 2


def outcome(scales: Scales, raw: Float[Array, "*n 5"]) -> Outcome:
    reward, last_reward, continues, clearance, cost = jnp.moveaxis(raw, -1, 0)
    continues = jax.nn.sigmoid(continues + RARE)
    return Outcome(
        # With a separate reward for the step that ends an episode, a planner cannot find a place
        # where the model pays the goal's bonus and lets the episode go on.
        reward=(continues * reward + (1 - continues) * last_reward) * scales.reward,
        cost=jax.nn.sigmoid(cost - RARE) * scales.has_cost,
        continues=continues,
        clearance=jnp.where(
            scales.clearance > 0, jnp.sinh(clearance.clip(-5, 5)) * _NEAR * scales.clearance, jnp.inf
        ),
    )


def losses(scales: Scales, raw: Float[Array, "*n 5"], batch: Batch) -> dict[str, Float[Array, "*n"]]:
    reward, last_reward, continues, clearance, cost = jnp.moveaxis(raw, -1, 0)
    known = jnp.isfinite(batch.clearance) & (scales.clearance > 0)
    target = jnp.arcsinh(jnp.where(known, batch.clearance / (_NEAR * scales.clearance), 0))
    reward_error = jnp.where(batch.continues > 0, reward, last_reward) - batch.reward / scales.reward
    return {
        "reward": reward_error**2,  # squared, so that a rare reward keeps its expected value
        "collision": optax.sigmoid_binary_cross_entropy(cost - RARE, batch.cost),
        "continue": optax.sigmoid_binary_cross_entropy(continues + RARE, batch.continues),
        "clearance": known * soft_abs(clearance - target),
    }


def masked_mean(values: Array, mask: Array) -> Array:
    mask = jnp.broadcast_to(mask, values.shape)
    return (values * mask).sum() / jnp.maximum(mask.sum(), 1)
