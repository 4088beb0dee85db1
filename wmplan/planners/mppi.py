"""Model-predictive path integral control."""

from dataclasses import dataclass

import jax.numpy as jnp

from wmplan.core.options import NonNegative, Positive
from wmplan.planners.sampling import Gaussian, Ranked, Sampler, fit


@dataclass(frozen=True)
class Mppi(Sampler):
    """Averages all candidates with weights exp(value / temperature) (Williams et al., 2017)."""

    temperature: Positive = 0.15  # values are in units of a typical step's reward
    min_std: NonNegative = 0.3  # one plan often gets all the weight, which would make the std 0

    def refit(self, search: Gaussian, ranked: Ranked) -> Gaussian:
        weights = jnp.exp((ranked.values - ranked.values[0]) / self.temperature)
        mean, std = fit(ranked.plans, jnp.where(ranked.valid, weights, 0))
        return Gaussian(mean, jnp.maximum(std, self.min_std))
