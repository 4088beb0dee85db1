"""The cross-entropy method."""

from dataclasses import dataclass

import jax.numpy as jnp

from wmplan.core.options import NonNegative, Share
from wmplan.planners.sampling import Gaussian, Ranked, Sampler, fit


@dataclass(frozen=True)
class Cem(Sampler):
    """Refits a diagonal Gaussian to the best candidates (Rubinstein, 1999) and acts on its mean."""

    elite_share: Share = 0.12
    min_std: NonNegative = 0.05  # keeps a warm-started search from collapsing

    @property
    def elites(self) -> int:
        return self.share_of_candidates(self.elite_share)

    def refit(self, search: Gaussian, ranked: Ranked) -> Gaussian:
        mean, std = fit(ranked.plans[: self.elites], ranked.valid[: self.elites])
        return Gaussian(mean, jnp.maximum(std, self.min_std))
