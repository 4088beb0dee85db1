"""What the recurrent models share: the gated cell, the heads, contacts and open-loop training."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from wmplan.core.episode import Batch
from wmplan.core.protocols import Scales
from wmplan.models import heads
from wmplan.nn.layers import Mlp, zero_linear
from wmplan.nn.regions import Balls

LATENT_GAIN = 3  # helps the heads learn edges, such as an obstacle's, that are fine beside the data's spread


def gated_update(state: Float[Array, "*n size"], gates: Float[Array, "*n 2*size"]) -> Float[Array, "*n size"]:
    """Moves `state` toward a candidate, like a GRU without a reset gate."""
    candidate, gate = jnp.split(gates, 2, -1)
    return state + jax.nn.sigmoid(gate + 1) * (jnp.tanh(candidate) - state)


def head_outputs(mlp: Mlp, collision: Balls, memory: Array, latent: Array) -> Float[Array, "*n 5"]:
    """The raw outputs that `heads.outcome` reads. The collision head sees only the latent."""
    latent = LATENT_GAIN * latent
    outputs = mlp(jnp.concatenate([memory, latent], -1))
    inside, _ = collision(latent)
    return jnp.concatenate([outputs, jax.nn.logsumexp(inside, -1)[..., None]], -1)


def head_losses(scales: Scales, outputs: Array, rows: Batch, first: Array) -> dict[str, Array]:
    """The mean loss of each head. A `first` row follows no step, so it is left out."""
    return {
        name: heads.masked_mean(loss, ~first) for name, loss in heads.losses(scales, outputs, rows).items()
    }


class Rebound(nnx.Module):
    """A correction to a step, along each ball's outward normal, from the depth and speed of entering it."""

    def __init__(self, regions: int, outputs: int, rngs: nnx.Rngs) -> None:
        self.push = zero_linear(9 * regions, outputs, rngs)

    def __call__(self, collision: Balls, start: Float[Array, "*n i"], end: Float[Array, "*n i"]) -> Array:
        before, outward = collision(LATENT_GAIN * start)
        after, _ = collision(LATENT_GAIN * end)
        before, after = before - heads.RARE, after - heads.RARE
        inside = jax.nn.sigmoid(after)
        sizes = inside, jax.nn.relu(after), inside * (after - before)
        # The gain is there because a rebound is several times an ordinary step's change.
        return 5 * self.push(jnp.concatenate([size * part for size in sizes for part in outward], -1))


def contact_weight(cost: Array) -> Array:
    """Contacts are a few rows in a hundred, and at a weight of 1 they would be treated as noise."""
    return 1 + 5.0 * cost


def sparsity_loss(collision: Balls, rows: Batch) -> Array:
    """Scaled by the collision rate, so that it does not outweigh the few collisions in a batch."""
    return 0.02 * rows.cost.mean() * collision.input_norm()


def lead_in(window: int) -> int:
    """How many of a window's first rows an open-loop rollout may start from."""
    return max(window // 3, 1)


def anchored_rows(first: Bool[Array, "t b"], key: Array) -> Bool[Array, "t b"]:
    """Where an open-loop rollout takes the observed belief: up to a random early row, and at each reset."""
    length, width = first.shape
    starts = jax.random.randint(key, (width,), 0, lead_in(length))
    return first | (jnp.arange(length)[:, None] <= starts)
