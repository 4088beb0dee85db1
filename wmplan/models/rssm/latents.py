"""The state of an RSSM, and the two distributions that its stochastic part can have."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from wmplan.nn.outputs import one_hot_through, with_uniform

# Bounds on the standard deviation, in typical steps. Without them, prior and posterior widen each other.
NARROWEST, WIDEST = 0.02, 2.0


class Belief(NamedTuple):
    deter: Float[Array, "*n deter"]
    stoch: Float[Array, "*n stoch"]


class Gaussian(NamedTuple):
    mean: Float[Array, "*n stoch"]
    std: Float[Array, "*n stoch"]

    @classmethod
    def around(
        cls, centre: Array, shift: Array, raw_std: Array, unit: Array, widest: float = WIDEST
    ) -> "Gaussian":
        std = NARROWEST + (widest - NARROWEST) * jax.nn.sigmoid(raw_std - 3)
        return cls(centre + unit * shift, unit * std)

    @staticmethod
    def noise(key: Array, shape: tuple[int, ...]) -> Array:
        return jax.random.normal(key, shape)

    def sample(self, noise: Array) -> Array:
        return self.mean + self.std * noise

    def draw(self, key: Array | None) -> Array:
        return self.mean if key is None else self.sample(self.noise(key, self.mean.shape))

    def kl(self, other: "Gaussian") -> Array:
        """KL(self || other), by channel."""
        spread = (self.std**2 + (self.mean - other.mean) ** 2) / other.std**2
        return jnp.log(other.std / self.std) + (spread - 1) / 2


class Categorical(NamedTuple):
    """Several one-hot variables. A sample is flat, and passes gradients straight through."""

    log_probs: Float[Array, "*n latents classes"]

    @classmethod
    def of(cls, logits: Float[Array, "*n stoch"], classes: int) -> "Categorical":
        return cls(with_uniform(logits.reshape(*logits.shape[:-1], -1, classes)))

    @staticmethod
    def noise(key: Array, shape: tuple[int, ...]) -> Array:
        return jax.random.gumbel(key, shape)

    def sample(self, noise: Array) -> Float[Array, "*n stoch"]:
        picked = (self.log_probs + noise.reshape(self.log_probs.shape)).argmax(-1)
        return one_hot_through(picked, self.log_probs).reshape(noise.shape)

    def draw(self, key: Array | None) -> Float[Array, "*n stoch"]:
        """Without a key it gives the mode, because the layers are trained on one-hot samples only."""
        *batch, latents, classes = self.log_probs.shape
        shape = (*batch, latents * classes)
        return self.sample(jnp.zeros(shape) if key is None else self.noise(key, shape))

    def kl(self, other: "Categorical") -> Array:
        """KL(self || other), by variable."""
        return (jnp.exp(self.log_probs) * (self.log_probs - other.log_probs)).sum(-1)


class Filtered(NamedTuple):
    """The result of filtering windows row by row. Time is the first axis."""

    beliefs: Belief
    prior: Any  # Gaussian or Categorical
    posterior: Any

    def divergences(self) -> tuple[Array, Array]:
        """KL(posterior || prior) twice: as it trains the prior, and as it trains the posterior."""
        stop = jax.lax.stop_gradient
        return stop(self.posterior).kl(self.prior), self.posterior.kl(stop(self.prior))
