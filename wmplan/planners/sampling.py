"""The loop that every sampling planner shares: draw plans, score them, refit, repeat."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from msgspec import Meta

from wmplan.core.errors import BudgetError
from wmplan.core.options import Count, Positive
from wmplan.core.protocols import PlanSpace, Problem


class Gaussian(NamedTuple):
    mean: Float[Array, "h a"]
    std: Float[Array, "h a"]


class Ranked(NamedTuple):
    """Scored plans, best first. Those without a finite score come last and are not `valid`."""

    plans: Float[Array, "n h a"]
    values: Float[Array, " n"]
    valid: Bool[Array, " n"]


class WarmStart(NamedTuple):
    mean: Float[Array, "h a"]
    kept: Float[Array, "k h a"]  # plans to score again


def shift(plans: Float[Array, "*n h a"]) -> Float[Array, "*n h a"]:
    """The same plans one step later, holding the last action."""
    return jnp.concatenate([plans[..., 1:, :], plans[..., -1:, :]], -2)


def fit(plans: Float[Array, "n h a"], weights: Float[Array, " n"]) -> Gaussian:
    weights = (weights / jnp.maximum(weights.sum(), 1e-30))[:, None, None]
    mean = (weights * plans).sum(0)
    return Gaussian(mean, jnp.sqrt((weights * (plans - mean) ** 2).sum(0)))


@dataclass(frozen=True)
class Sampler:
    """A subclass gives `refit`, and may change the noise, the order and the plans that are kept."""

    space: PlanSpace
    iterations: Count = 3
    initial_std: Positive = 1.0
    # The first draw's candidates range from `initial_std` down to this share of it, so that one
    # setting serves a task that needs bold moves and one that needs fine ones.
    narrowest: Annotated[float, Meta(gt=0, le=1)] = 1.0

    acts_on_mean: ClassVar[bool] = True  # otherwise on the best plan that was scored
    min_candidates: ClassVar[int] = 2  # the mean, and one draw

    def __post_init__(self) -> None:
        if self.candidates < self.min_candidates:
            raise BudgetError(self.min_candidates * self.iterations)

    @property
    def candidates(self) -> int:
        return self.space.rollouts // self.iterations

    @property
    def rollouts(self) -> int:
        return self.candidates * self.iterations

    @property
    def kept(self) -> int:
        """How many of the best plans are scored again in the next iteration and the next decision."""
        return 0

    def share_of_candidates(self, share: float) -> int:
        return max(1, math.ceil(share * self.candidates))

    def noise(self, key: Array) -> Float[Array, "n h a"]:
        return jax.random.normal(key, (self.candidates, *self.space.shape))

    def fixed(self, search: Gaussian) -> Float[Array, "f h a"]:
        """Plans that take the place of drawn ones in every iteration."""
        return search.mean[None]

    def order(self, values: Float[Array, " n"], costs: Float[Array, " n"]) -> Int[Array, " n"]:
        return jnp.argsort(-values)

    def refit(self, search: Gaussian, ranked: Ranked) -> Gaussian:
        raise NotImplementedError

    def initial(self) -> WarmStart:
        return WarmStart(jnp.zeros(self.space.shape), jnp.zeros((self.kept, *self.space.shape)))

    def plan(self, state: WarmStart, problem: Problem, key: Array) -> tuple[WarmStart, Float[Array, "h a"]]:
        # One key for all scores: plans are then compared under the same noise (common random numbers).
        score_key, noise_key = jax.random.split(key)

        def iterate(carry: tuple[Gaussian, Array], noise: Array) -> tuple[tuple[Gaussian, Array], Array]:
            search, kept = carry
            plans = jnp.concatenate([kept, self.fixed(search), search.mean + search.std * noise])
            plans = jnp.clip(plans[: self.candidates], -1, 1)
            values, costs = problem.score(plans, score_key)
            valid = jnp.isfinite(values) & jnp.isfinite(costs)
            values = jnp.where(valid, values, -jnp.inf)
            order = self.order(values, jnp.where(valid, costs, jnp.inf))
            ranked = Ranked(plans[order], values[order], valid[order])
            search = self.refit(search, ranked)
            chosen = search.mean if self.acts_on_mean else ranked.plans[0]
            return (search, ranked.plans[: self.kept]), jnp.where(valid.any(), chosen, jnp.nan)

        start = Gaussian(state.mean, jnp.full(self.space.shape, self.initial_std))
        noise = jax.vmap(self.noise)(jax.random.split(noise_key, self.iterations))
        noise = noise.at[0].multiply(np.geomspace(1, self.narrowest, self.candidates)[:, None, None])
        (search, kept), chosen = jax.lax.scan(iterate, (start, state.kept), noise)
        return WarmStart(shift(search.mean), shift(kept)), jnp.clip(chosen[-1], -1, 1)
