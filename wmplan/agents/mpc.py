"""Model-predictive control: the one place where a model meets a planner."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from wmplan.agents.critic import Critic
from wmplan.agents.objective import Objective, collision_chance
from wmplan.agents.random import HOLD
from wmplan.core import optional
from wmplan.core.beliefs import aimed, follow_plan
from wmplan.core.protocols import Dynamics, Guide, Params, Planner, Problem
from wmplan.core.spec import Actions


class Carry(NamedTuple):
    belief: Any
    action: Float[Array, " a"]  # the last one taken
    planner: Any
    on_detour: Any = None  # only if the agent takes detours


@dataclass(frozen=True)
class Mpc:
    model: Dynamics
    planner: Planner
    objective: Objective
    actions: Actions
    critic: Critic | None = None
    exploration: float = 0.0  # standard deviation of the noise on the action that is taken
    detours: float = 0.0  # chance at each step to leave the plan, and hold a random action for a while
    sees_state: bool = False
    guide: Guide | None = None  # proposes plans, and its critic takes the place of `critic`
    sample_beliefs: bool = False  # draws each belief from the posterior instead of taking its mean

    def initial(self, params: Params) -> Carry:
        on_detour = jnp.array(False) if self.detours else None
        return Carry(
            self.model.initial(params), jnp.zeros(self.actions.size), self.planner.initial(), on_detour
        )

    def aim(self, params: Params, carry: Carry, goal: Array) -> Carry:
        return carry._replace(belief=aimed(self.model, params, carry.belief, goal))

    def act(self, params: Params, carry: Carry, obs: Any, key: Array) -> tuple[Carry, Float[Array, "h a"]]:
        plan_key, noise_key = jax.random.split(key)
        belief_key = jax.random.fold_in(key, 2) if self.sample_beliefs else None
        belief = self.model.observe(params, carry.belief, carry.action, obs, belief_key)
        state, plan = self.planner.plan(carry.planner, self.problem(params, belief), plan_key)
        if self.exploration:
            plan = plan.at[0].add(self.exploration * jax.random.normal(noise_key, plan[0].shape))
        on_detour = None
        if self.detours:
            on_detour, held = self._detour(carry, jax.random.fold_in(key, 3))
            plan = plan.at[0].set(jnp.where(on_detour, held, plan[0]))
        plan = self.actions.canonical(plan)
        return Carry(belief, plan[0], state, on_detour), plan

    def _detour(self, carry: Carry, key: Array) -> tuple[Array, Array]:
        """Whether this step is on one, and its action. Noise alone never takes an agent along a wall."""
        chance_key, action_key = jax.random.split(key)
        on_detour = jax.random.bernoulli(chance_key, jnp.where(carry.on_detour, HOLD, self.detours))
        fresh = jax.random.uniform(action_key, carry.action.shape, minval=-1.5, maxval=1.5)
        return on_detour, jnp.where(carry.on_detour, carry.action, fresh)

    def problem(self, params: Params, belief: Any) -> Problem:
        objective = self.objective

        def one_path(plan: Array, key: Array | None) -> tuple[Array, Array]:
            last, outcomes = follow_plan(self.model, params, belief, plan, key)
            value = objective.value(params.scales, outcomes, self._beyond(params, last))
            return value, collision_chance(outcomes)

        def score(plans: Array, key: Array) -> tuple[Array, Array]:
            if self.actions.discrete:
                plans = self.actions.canonical(plans)
            else:  # `clip` would halve the gradient of an action that sits on a bound
                plans = jnp.where(jnp.abs(plans) <= 1, plans, jnp.sign(plans))
            if objective.particles == 1:
                return jax.vmap(one_path, (0, None))(plans, None)
            keys = jax.random.split(key, objective.particles)  # common random numbers for all plans
            values, costs = jax.vmap(jax.vmap(one_path, (None, 0)), (0, None))(plans, keys)
            return objective.over_particles(values), -objective.over_particles(-costs)

        guide = None if "actor" in optional.lacks(self.model) else self.guide
        return Problem(score, partial(guide.plan, params, belief) if guide else None)

    def _beyond(self, params: Params, belief: Any) -> Array | float:
        """The value after the horizon, in units of a typical step's reward."""
        if self.guide:
            return self.guide.belief_value(params, belief) / params.scales.reward
        return self.critic.value(params, self.model.decode(params, belief)) if self.critic else 0.0
