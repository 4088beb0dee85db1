"""Ways for a network to predict a number of unknown scale, or a choice."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

UNIFORM_SHARE = 0.01
_SPAN = 20  # of the two-hot bins on each side, after symlog


def symlog(x: Array) -> Array:
    return jnp.sign(x) * jnp.log1p(jnp.abs(x))


def symexp(x: Array) -> Array:
    return jnp.sign(x) * jnp.expm1(jnp.abs(x))


def with_uniform(logits: Float[Array, "*n classes"], share: float = UNIFORM_SHARE) -> Array:
    """Log-probabilities with a little of the uniform mixed in, which bounds every KL."""
    if not share:
        return jax.nn.log_softmax(logits)
    return jnp.log((1 - share) * jax.nn.softmax(logits) + share / logits.shape[-1])


@jax.custom_jvp
def one_hot_through(picked: Int[Array, "*n"], log_probs: Float[Array, "*n classes"]) -> Array:
    """One-hot, with the gradient of the probabilities. Where none is taken, they are never computed."""
    return jax.nn.one_hot(picked, log_probs.shape[-1])


one_hot_through.defjvps(None, lambda change, _, picked, log_probs: jnp.exp(log_probs) * change)


@dataclass(frozen=True)
class TwoHot:
    """A number as a distribution over an odd count of bins, which widen exponentially from 0."""

    size: int

    @property
    def bins(self) -> np.ndarray:
        positive = np.expm1(np.linspace(0, _SPAN, self.size // 2 + 1, dtype=np.float32))
        return np.concatenate([-positive[:0:-1], positive])

    def mean(self, logits: Float[Array, "*n bins"]) -> Float[Array, "*n"]:
        rows, middle = logits.reshape(-1, self.size), self.size // 2  # XLA reduces a matrix fastest
        odds = jnp.exp(rows - jax.lax.stop_gradient(rows).max(-1, keepdims=True))
        # Mirrored bins cancel first. Otherwise rounding at 5e8 would swamp a prediction near 0.
        excess = odds[:, middle + 1 :] - jnp.flip(odds[:, :middle], -1)
        return ((excess * self.bins[middle + 1 :]).sum(-1) / odds.sum(-1)).reshape(logits.shape[:-1])

    def loss(self, logits: Float[Array, "*n bins"], target: Float[Array, "*n"]) -> Float[Array, "*n"]:
        """Cross-entropy with the target shared between its two neighbours."""
        bins, place = jnp.asarray(self.bins), (1 + symlog(target) / _SPAN) * (self.size // 2)
        below = jnp.clip(jnp.floor(place).astype(int), 0, self.size - 2)
        upper_share = jnp.clip((target - bins[below]) / (bins[below + 1] - bins[below]), 0, 1)
        # Shares over all bins, since the gradient of picking two would be a slow scatter.
        offset, upper_share = np.arange(self.size) - below.reshape(-1, 1), upper_share.reshape(-1, 1)
        shares = jnp.where(offset == 0, 1 - upper_share, jnp.where(offset == 1, upper_share, 0))
        rows = logits.reshape(-1, self.size)
        return (jax.nn.logsumexp(rows, -1) - (shares * rows).sum(-1)).reshape(logits.shape[:-1])


@dataclass(frozen=True)
class Scaled:
    """A number as one output times `scale`, with a squared error. Far cheaper than `TwoHot`."""

    scale: Array

    def mean(self, output: Float[Array, "*n 1"]) -> Float[Array, "*n"]:
        return output[..., 0] * self.scale

    def loss(self, output: Float[Array, "*n 1"], target: Float[Array, "*n"]) -> Float[Array, "*n"]:
        return (output[..., 0] - target / self.scale) ** 2


@dataclass(frozen=True)
class SymlogTwoHot:
    """TD-MPC2's two-hot code. It averages before symexp, so an unlikely outer bin hardly moves the result."""

    size: int
    span: float  # on each side, after symlog

    @property
    def bins(self) -> np.ndarray:
        return np.linspace(-self.span, self.span, self.size, dtype=np.float32)

    def mean(self, logits: Float[Array, "*n bins"]) -> Float[Array, "*n"]:
        rows = jax.nn.softmax(logits.reshape(-1, self.size))
        return symexp((rows * self.bins).sum(-1)).reshape(logits.shape[:-1])

    def loss(self, logits: Float[Array, "*n bins"], target: Float[Array, "*n"]) -> Float[Array, "*n"]:
        place = symlog(target).clip(-self.span, self.span).reshape(-1, 1)
        shares = jax.nn.relu(1 - jnp.abs(place - self.bins) / (self.bins[1] - self.bins[0]))
        return optax.softmax_cross_entropy(logits.reshape(-1, self.size), shares).reshape(target.shape)
