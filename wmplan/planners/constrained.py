"""Planning under a limit on the predicted chance of a collision."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from wmplan.core.options import Share
from wmplan.planners.icem import Icem
from wmplan.planners.sampling import Gaussian


@dataclass(frozen=True)
class Constrained(Icem):
    """Ranks safe plans by value, then the others by risk, so with no safe plan it takes the least risky.

    It acts on a plan that was itself scored: the mean of safe plans need not be safe.
    """

    limit: Share = 0.02

    min_candidates: ClassVar[int] = 4  # the kept plan, the two fixed ones, and one draw

    @property
    def kept(self) -> int:
        return max(super().kept, 1)  # a safe plan, once found, is never lost

    def fixed(self, search: Gaussian) -> Array:
        return jnp.stack([search.mean, jnp.zeros_like(search.mean)])  # doing nothing is always tried

    def order(self, values: Array, costs: Array) -> Array:
        return jnp.lexsort((-values, jnp.where(costs <= self.limit, 0, costs)))
