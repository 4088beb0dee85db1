from dataclasses import dataclass

import jax
import jax.numpy as jnp

from wmplan.core.protocols import PlanSpace


@dataclass(frozen=True)
class Steady:
    """Tries plans that hold one action for the whole horizon."""

    space: PlanSpace
    reach: float = 1.0  # arguments after the first are options in the config

    @property
    def rollouts(self):
        return self.space.rollouts

    def initial(self):
        return ()  # nothing is carried from one decision to the next

    def plan(self, state, problem, key):
        draw_key, score_key = jax.random.split(key)
        shape = self.rollouts, 1, self.space.action_size
        actions = jax.random.uniform(draw_key, shape, minval=-self.reach, maxval=self.reach)
        plans = actions.repeat(self.space.horizon, axis=1)
        values, _collision_chances = problem.score(plans, score_key)
        return state, jnp.where(jnp.isnan(values).all(), jnp.nan, plans[jnp.nanargmax(values)])
