"""Gradient ascent on the plan, through the model."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from wmplan.core.errors import BudgetError, InputError
from wmplan.core.options import Count, Positive
from wmplan.core.protocols import PlanSpace, Problem
from wmplan.planners.sampling import shift

GRADIENT_COST = 3  # in rollouts: one forward pass, and a backward pass of about twice its arithmetic


@dataclass(frozen=True)
class Gradient:
    """Projected Adam from several starts, one of them the last plan. Takes the best plan it scored."""

    space: PlanSpace
    iterations: Count = 6
    step_size: Positive = 0.25
    initial_std: Positive = 0.5

    needs_gradient: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.space.discrete:
            raise InputError("Discrete actions have no gradient.")
        if self.starts < 1:
            raise BudgetError(self._cost_of_a_start)

    @property
    def _cost_of_a_start(self) -> int:
        return GRADIENT_COST * self.iterations + 1  # the last step's result is scored too

    @property
    def starts(self) -> int:
        return self.space.rollouts // self._cost_of_a_start

    @property
    def rollouts(self) -> int:
        return self.starts * self._cost_of_a_start

    def initial(self) -> Float[Array, "h a"]:
        return jnp.zeros(self.space.shape)

    def plan(self, state: Array, problem: Problem, key: Array) -> tuple[Array, Float[Array, "h a"]]:
        score_key, noise_key = jax.random.split(key)
        adam = optax.adam(self.step_size, b1=0.5, b2=0.9)

        def total(plans: Array) -> tuple[Array, Array]:
            values, _ = problem.score(plans, score_key)
            return -values.sum(), values

        def ascend(carry: tuple[Array, Any], _: None) -> tuple[tuple[Array, Any], tuple[Array, Array]]:
            plans, moments = carry
            slope, values = jax.grad(total, has_aux=True)(plans)
            change, moments = adam.update(jnp.where(jnp.isfinite(slope), slope, 0), moments)
            return (jnp.clip(plans + change, -1, 1), moments), (plans, values)

        # One offset for the whole horizon, so that the starts go in different directions.
        offsets = jax.random.normal(noise_key, (self.starts, 1, self.space.action_size)).at[0].set(0)
        plans = jnp.clip(state + self.initial_std * offsets, -1, 1)
        (last, _), (plans, values) = jax.lax.scan(ascend, (plans, adam.init(plans)), length=self.iterations)
        plans = jnp.concatenate([plans.reshape(-1, *self.space.shape), last])
        values = jnp.concatenate([values.ravel(), total(last)[1]])
        valid = jnp.isfinite(values)
        best = plans[jnp.where(valid, values, -jnp.inf).argmax()]
        return shift(best), jnp.where(valid.any(), best, jnp.nan)
