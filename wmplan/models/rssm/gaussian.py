"""The distribution of the stochastic state."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

# Bounds on the standard deviation, in typical steps. Without them, prior and posterior widen each other.
NARROWEST = 0.02
WIDEST = 2.0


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
