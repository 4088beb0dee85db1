"""How the model `latent` learns from a window of rows, time first. Observations are normalised."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from wmplan.core.episode import Batch
from wmplan.core.protocols import Scales
from wmplan.core.repeat import select
from wmplan.models import heads
from wmplan.models.latent.layers import Layers, after, change_between, either
from wmplan.models.obstacles import step_weights

_OBSERVATION_WEIGHT = 5
_SPARSITY_WEIGHT = 0.01
_REWARD_KNEE = 0.05  # in typical rewards; an error above it keeps a gradient that does not shrink


def memories(layers: Layers, scales: Scales, rows: Batch, size: int) -> Float[Array, "t b memory"]:
    """Blank at the first row, and at each reset."""

    def step(memory: Array, row: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        change, action, first = row
        memory = jnp.where(first[:, None], 0, layers.remember(memory, change, action))
        return memory, memory

    blank = jnp.zeros((rows.first.shape[1], size))
    steps = change_between(scales, rows.obs[:-1], rows.obs[1:]), rows.action[1:], rows.first[1:]
    return jnp.concatenate([blank[None], jax.lax.scan(step, blank, steps)[1]])


def one_step(
    layers: Layers, scales: Scales, rows: Batch, memory: Array
) -> tuple[dict[str, Array], Float[Array, "t-1 b 5"]]:
    """The losses of predicting each row from the one before, and the outputs of the heads."""
    obs = rows.obs[:-1]
    later = Batch._make(column[1:] for column in rows)
    step = layers.free_step(scales, obs, memory[:-1], later.action)
    if layers.contacts:  # the flag says which steps collided, so contacts never blur the free dynamics
        step = either(later.cost[..., None] > 0, layers.contacts(scales, obs, later.action, step), step)
    losses = heads.losses(scales, step.outputs, later)
    losses["reward"] += jnp.sqrt(losses["reward"] + _REWARD_KNEE**2) - _REWARD_KNEE
    missed = step.change - change_between(scales, obs, later.obs)
    losses["observation"] = _OBSERVATION_WEIGHT * heads.soft_abs(missed).mean(-1)

    weight = step_weights(rows) if layers.contacts else ~later.first
    terms = {name: heads.masked_mean(loss, weight) for name, loss in losses.items()}
    if layers.contacts:
        terms["sparsity"] = _SPARSITY_WEIGHT * (weight * later.cost).mean() * layers.contacts.input_norm()
    return terms, step.outputs


def open_loop(layers: Layers, scales: Scales, rows: Batch, memory: Array) -> Float[Array, ""]:
    """The loss of a rollout from the first row, which teaches the model not to amplify its own errors.

    It starts again from the real row after a reset, and after a step in the contact mode.
    """

    def step(now: tuple[Array, Array], row: tuple[Array, ...]) -> tuple[tuple[Array, Array], Array]:
        obs, memory = now
        action, is_anew, *real = row
        change = layers.free_step(scales, obs, memory, action).change
        imagined = after(scales, obs, change), layers.remember(memory, change, action)
        return select(is_anew[:, None], tuple(real), imagined), imagined[0]

    anew = rows.first[1:] | ((rows.cost[1:] > 0) & bool(layers.contacts))
    steps = rows.action[1:], anew, rows.obs[1:], memory[1:]
    forecasts = jax.lax.scan(step, (rows.obs[0], memory[0]), steps)[1]
    # In standard deviations, as forecasts are scored. So it has little say where they are good.
    missed = jnp.where(scales.change_std > 0, forecasts - rows.obs[1:], 0)
    return _OBSERVATION_WEIGHT * heads.masked_mean(heads.soft_abs(missed, knee=0.5).mean(-1), ~anew)
