"""The default agent's planner, which joins `guided` and `evolution`."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from wmplan.core.errors import BudgetError
from wmplan.core.options import Count, NonNegative, Positive, Share
from wmplan.core.protocols import Problem
from wmplan.planners.evolution import Evolution
from wmplan.planners.sampling import Gaussian, fit, shift

_FEWEST_CANDIDATES = 4
_SHORT_HORIZON = 3  # up to this, every new plan is drawn from the Gaussian


@dataclass(frozen=True)
class Search(Evolution):
    """Refines the actor's plans as MPPI does, and mutates stretches of long plans to find detours.

    It acts on the mean of its best plans, unless that mean scores worse than the best of them.
    """

    iterations: Count = 3
    proposals: Count = 8  # plans from the actor: its likeliest, and draws
    initial_std: Positive = 0.7
    min_std: NonNegative = 0.1
    temperature: Positive = 0.3  # in units of a typical step's reward
    elite_share: Share = 0.15

    needs_actor: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.candidates < _FEWEST_CANDIDATES:
            raise BudgetError(_FEWEST_CANDIDATES * self.iterations + 2)

    @property
    def _proposed(self) -> int:
        """A small budget has fewer, so that most of its candidates are the search's own."""
        return max(1, min(self.proposals, self.space.rollouts // (_FEWEST_CANDIDATES * self.iterations)))

    @property
    def _overhead(self) -> int:
        """Proposing takes model steps too, and so does scoring the last mean."""
        return self._proposed + 1

    @property
    def candidates(self) -> int:
        return (self.space.rollouts - self._overhead) // self.iterations

    @property
    def rollouts(self) -> int:
        return self.candidates * self.iterations + self._overhead

    def plan(self, state: Array, problem: Problem, key: Array) -> tuple[Array, Float[Array, "h a"]]:
        assert problem.propose is not None
        draw_key, score_key, noise_key, mutation_key = jax.random.split(key, 4)
        propose = partial(problem.propose, self.space.horizon)
        proposed = jax.vmap(propose)(jax.random.split(draw_key, self._proposed - 1))
        new = self.candidates - self.kept - 1
        gaussians = round(new * min(1, _SHORT_HORIZON / self.space.horizon))
        elites = max(self.kept, round(self.elite_share * self.candidates))

        def score(plans: Array) -> Array:
            values, costs = problem.score(plans, score_key)
            return jnp.where(jnp.isfinite(values) & jnp.isfinite(costs), values, -jnp.inf)

        def iterate(carry: tuple[Array, Gaussian], row: tuple) -> tuple[tuple[Array, Gaussian], Array]:
            parents, search = carry
            noise, mutation, is_first = row
            drawn = jnp.clip(search.mean + search.std * noise, -1, 1)
            plans = jnp.concatenate([drawn, self._mutants(parents, mutation)])
            plans = jnp.where(is_first, plans.at[: len(proposed)].set(proposed), plans)
            plans = jnp.concatenate([parents, search.mean[None], plans])
            values, order = jax.lax.top_k(score(plans), elites)
            weights = jnp.nan_to_num(jnp.exp((values - values[0]) / self.temperature))
            mean, std = fit(plans[order], weights)
            search = Gaussian(mean.clip(-1, 1), jnp.maximum(std, self.min_std))
            return (plans[order[: self.kept]], search), values[0]

        start = Gaussian(propose(None), jnp.full(self.space.shape, self.initial_std))
        noise = jax.random.normal(noise_key, (self.iterations, gaussians, *self.space.shape))
        mutations = self._mutations(mutation_key, (self.iterations, new - gaussians))
        rows = noise, mutations, jnp.arange(self.iterations) == 0
        (parents, search), best = jax.lax.scan(iterate, (state, start), rows)
        # A mean evens out the model's errors, but the mean of two ways around an obstacle goes through it.
        mean_will_do = score(search.mean[None])[0] > best[-1] - self.temperature
        plan = jnp.where(mean_will_do, search.mean, parents[0])
        return shift(parents), jnp.where(jnp.isfinite(best[-1]), plan, jnp.nan)
