"""Ways for a network to predict a number of unknown scale, or a choice."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

_UNIFORM_SHARE = 0.01


def symlog(x: Array) -> Array:
    return jnp.sign(x) * jnp.log1p(jnp.abs(x))


def symexp(x: Array) -> Array:
    return jnp.sign(x) * jnp.expm1(jnp.abs(x))


def with_uniform(logits: Float[Array, "*n classes"]) -> Float[Array, "*n classes"]:
    """Log-probabilities with a little of the uniform mixed in, which bounds every KL."""
    return jnp.log((1 - _UNIFORM_SHARE) * jax.nn.softmax(logits) + _UNIFORM_SHARE / logits.shape[-1])


def one_hot_through(picked: Int[Array, "*n"], log_probs: Float[Array, "*n classes"]) -> Array:
    """One-hot, with the gradient of the probabilities."""
    probs = jnp.exp(log_probs)
    return jax.nn.one_hot(picked, probs.shape[-1]) + (probs - jax.lax.stop_gradient(probs))


@dataclass(frozen=True)
class TwoHot:
    """A number as a distribution over an odd count of bins, which widen exponentially from 0."""

    size: int

    @property
    def bins(self) -> np.ndarray:
        positive = np.expm1(np.linspace(0, 20, self.size // 2 + 1, dtype=np.float32))
        return np.concatenate([-positive[:0:-1], positive])

    def mean(self, logits: Float[Array, "*n bins"]) -> Float[Array, "*n"]:
        # Mirrored bins cancel first. Otherwise rounding at 5e8 would swamp a prediction near 0.
        probs, middle = jax.nn.softmax(logits), self.size // 2
        excess = probs[..., middle + 1 :] - jnp.flip(probs[..., :middle], -1)
        return (excess * self.bins[middle + 1 :]).sum(-1)

    def loss(self, logits: Float[Array, "*n bins"], target: Float[Array, "*n"]) -> Float[Array, "*n"]:
        """Cross-entropy with the target shared between its two neighbours."""
        bins = jnp.asarray(self.bins)
        below = jnp.clip((bins <= target[..., None]).sum(-1) - 1, 0, self.size - 2)
        upper_share = jnp.clip((target - bins[below]) / (bins[below + 1] - bins[below]), 0, 1)
        place = jnp.arange(self.size) - below[..., None]
        shares = (place == 0) * (1 - upper_share[..., None]) + (place == 1) * upper_share[..., None]
        return -(shares * jax.nn.log_softmax(logits)).sum(-1)


@dataclass(frozen=True)
class Scaled:
    """A number as one output times `scale`, with a squared error. Far cheaper than `TwoHot`."""

    scale: Array

    def mean(self, output: Float[Array, "*n 1"]) -> Float[Array, "*n"]:
        return output[..., 0] * self.scale

    def loss(self, output: Float[Array, "*n 1"], target: Float[Array, "*n"]) -> Float[Array, "*n"]:
        return (output[..., 0] - target / self.scale) ** 2
