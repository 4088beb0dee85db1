"""Random shooting."""

from dataclasses import dataclass, field
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from wmplan.planners.sampling import Gaussian, Ranked, Sampler


@dataclass(frozen=True)
class Shooting(Sampler):
    """Spends the whole budget on uniform plans and takes the best. It remembers nothing."""

    iterations: int = field(default=1, init=False)
    initial_std: float = field(default=1.0, init=False)
    narrowest: float = field(default=1.0, init=False)

    acts_on_mean: ClassVar[bool] = False

    def noise(self, key: Array) -> Array:
        return jax.random.uniform(key, (self.candidates, *self.space.shape), minval=-1, maxval=1)

    def fixed(self, search: Gaussian) -> Array:
        return jnp.zeros((0, *self.space.shape))

    def refit(self, search: Gaussian, ranked: Ranked) -> Gaussian:
        return search
