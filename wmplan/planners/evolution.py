"""An evolution strategy over plans that hold each action for a while."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from wmplan.core.errors import BudgetError
from wmplan.core.options import Count, Share
from wmplan.core.protocols import PlanSpace, Problem
from wmplan.planners.sampling import shift

_SMALLEST_STEP = 0.02


@dataclass(frozen=True)
class Evolution:
    """Keeps the best plans and mutates stretches of them, so it finds detours that a Gaussian misses.

    Plans are never averaged, since the mean of two ways around an obstacle goes through it.
    """

    space: PlanSpace
    iterations: Count = 4
    parents: Count = 6
    restart_share: Share = 0.25  # the share of mutants that are drawn anew

    def __post_init__(self) -> None:
        if not self.kept:
            raise BudgetError(2 * self.iterations)

    @property
    def kept(self) -> int:
        """A small budget has fewer parents, so that half of its candidates are new."""
        return min(self.parents, self.candidates // 2)

    @property
    def candidates(self) -> int:
        return self.space.rollouts // self.iterations

    @property
    def rollouts(self) -> int:
        return self.candidates * self.iterations

    def initial(self) -> Float[Array, "parents h a"]:
        return jnp.zeros((self.kept, *self.space.shape))

    def plan(self, state: Array, problem: Problem, key: Array) -> tuple[Array, Float[Array, "h a"]]:
        score_key, mutation_key = jax.random.split(key)
        count = self.candidates - self.kept

        def iterate(parents: Array, mutation: tuple[Array, Array]) -> tuple[Array, Array]:
            plans = jnp.concatenate([parents, self._mutants(parents, mutation)])
            values, costs = problem.score(plans, score_key)
            valid = jnp.isfinite(values) & jnp.isfinite(costs)
            best = plans[jax.lax.top_k(jnp.where(valid, values, -jnp.inf), self.kept)[1]]
            return best, jnp.where(valid.any(), best[0], jnp.nan)

        parents, best = jax.lax.scan(iterate, state, self._mutations(mutation_key, (self.iterations, count)))
        return shift(parents), best[-1]

    def _mutants(self, parents: Array, mutation: tuple[Array, Array]) -> Float[Array, "n h a"]:
        """Half come from the best plan, and the rest from each parent in turn."""
        keep, add = mutation
        index = jnp.arange(len(keep))
        return jnp.clip(keep * parents[index // 2 % self.kept * (index % 2)] + add, -1, 1)

    def _mutations(self, key: Array, shape: tuple[int, int]) -> tuple[Array, Array]:
        """`keep` [*shape h 1] and `add` [*shape h a], such that a mutant is `keep * parent + add`."""
        horizon, size = self.space.shape
        draw_key, action_key = jax.random.split(key)
        kind, scale, start, span, turn, last = jax.random.uniform(draw_key, (6, *shape, 1, 1))
        # These reach past the bounds, so that after clipping many actions have full strength.
        first, second, third = jax.random.uniform(action_key, (3, *shape, 1, size), minval=-1.5, maxval=1.5)

        time = jnp.arange(horizon)[:, None]
        span = jnp.round(horizon**span)
        start = jnp.floor(jnp.maximum(start * (horizon + span) - span, 0))  # often the first step
        stretch, following = ((time >= at) & (time < at + span) for at in (start, start + span))

        restart = jnp.where(time < turn * horizon / 2, first, jnp.where(time < last * horizon, second, third))
        # Half of the nudges are undone over the next stretch, so that the rest of the path stays put.
        nudge = _SMALLEST_STEP**scale * first * (1.0 * stretch - following * (turn < 0.5))
        overwritten = stretch | ((time >= start) & (turn < 0.3))
        overwrite = jnp.where(stretch, first, second) * overwritten

        restarts, nudges = kind < self.restart_share, kind > (1 + self.restart_share) / 2
        keep = jnp.where(restarts, 0.0, jnp.where(nudges, 1.0, 1.0 - overwritten))
        return keep, jnp.where(restarts, restart, jnp.where(nudges, nudge, overwrite))
