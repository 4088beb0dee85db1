"""The state of an RSSM, and the two distributions that its stochastic part can have."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier, stop_gradient
from jaxtyping import Array, Float

from wmplan.nn.outputs import UNIFORM_SHARE, one_hot_through, with_uniform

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

    logits: Float[Array, "*n latents classes"]

    @classmethod
    def of(cls, logits: Float[Array, "*n stoch"], classes: int) -> "Categorical":
        return cls(logits.reshape(*logits.shape[:-1], -1, classes))

    @property
    def log_probs(self) -> Float[Array, "*n latents classes"]:
        return with_uniform(self.logits)

    @staticmethod
    def noise(key: Array, shape: tuple[int, ...]) -> Array:
        return jax.random.uniform(key, shape)

    def sample(self, noise: Float[Array, "*n latents"]) -> Float[Array, "*n stoch"]:
        """Inverts the cumulative distribution, which takes one random number for each variable."""
        classes = self.logits.shape[-1]
        # With the few classes as the first axis, a CPU vectorises over the variables.
        by_class = optimization_barrier(stop_gradient(self.logits).reshape(-1, classes).T)
        odds = optimization_barrier(jnp.exp(by_class - by_class.max(0)))
        sums = jnp.matmul(np.tri(classes, dtype=np.float32), odds, precision="highest")
        even = np.arange(1, classes, dtype=np.float32)[:, None] / classes
        below = (1 - UNIFORM_SHARE) * sums[:-1] / sums[-1] + UNIFORM_SHARE * even
        return self._one_hot((below <= noise.ravel()).sum(0).reshape(noise.shape))

    def draw(self, key: Array | None) -> Float[Array, "*n stoch"]:
        """Without a key it gives the mode, because the layers are trained on one-hot samples only."""
        if key is None:
            return self._one_hot(self.logits.argmax(-1))
        return self.sample(self.noise(key, self.logits.shape[:-1]))

    def _one_hot(self, picked: Array) -> Float[Array, "*n stoch"]:
        return one_hot_through(picked, self.log_probs).reshape(*picked.shape[:-1], -1)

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
        return stop_gradient(self.posterior).kl(self.prior), self.posterior.kl(stop_gradient(self.prior))
