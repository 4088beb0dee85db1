"""MPPI with an actor's proposals and a critic's terminal value."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from wmplan.core.errors import BudgetError
from wmplan.core.options import Count, NonNegative, Positive, Share
from wmplan.core.protocols import Problem
from wmplan.planners.mppi import Mppi
from wmplan.planners.sampling import Gaussian, Ranked, WarmStart


@dataclass(frozen=True)
class Guided(Mppi):
    """MPPI with the actor's proposals, and its critic's value beyond the horizon (Hansen et al., 2022).

    The search starts around the actor's likeliest plan, so a small budget refines it.
    """

    iterations: Count = 2
    initial_std: Positive = 0.5
    temperature: Positive = 0.1
    min_std: NonNegative = 0.1
    proposals: Count = 8  # plans from the actor: its likeliest, and draws
    # The top share of candidates to average. Below 1, ranks matter even where values hardly differ.
    elite_share: Share = 1.0

    needs_actor: ClassVar[bool] = True

    def __post_init__(self) -> None:
        needed = self.kept + self.min_candidates
        if self.candidates < needed:
            raise BudgetError(needed * self.iterations + self.proposals)

    @property
    def candidates(self) -> int:
        return (self.space.rollouts - self.proposals) // self.iterations  # proposing takes model steps too

    @property
    def rollouts(self) -> int:
        return self.candidates * self.iterations + self.proposals

    @property
    def kept(self) -> int:
        return self.proposals

    def refit(self, search: Gaussian, ranked: Ranked) -> Gaussian:
        elites = self.share_of_candidates(self.elite_share)
        return super().refit(search, Ranked._make(column[:elites] for column in ranked))

    def plan(self, state: WarmStart, problem: Problem, key: Array) -> tuple[WarmStart, Float[Array, "h a"]]:
        assert problem.propose is not None
        propose = partial(problem.propose, self.space.horizon)
        draw_key, search_key = jax.random.split(key)
        drawn = jax.vmap(propose)(jax.random.split(draw_key, self.proposals - 1))
        start = WarmStart(propose(None), jnp.concatenate([state.mean[None], drawn]))
        return super().plan(start, problem, search_key)
