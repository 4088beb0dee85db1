"""Collects data without any reward, by trying to reach goals that it sets itself."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from wmplan.agents.mpc import Carry, Mpc
from wmplan.core.protocols import Params
from wmplan.core.repeat import select

_NEW_GOAL = 0.05  # the chance at each step


@dataclass(frozen=True)
class Practice:
    """Random actions rarely pass a door or move an object, and an agent with a goal soon does."""

    agent: Mpc  # its model has `aim_at_random(params, belief, key)`
    sees_state: bool = False

    def initial(self, params: Params) -> tuple[Carry, Array]:
        """Also whether it has a goal yet."""
        return self.agent.initial(params), jnp.array(False)

    def act(self, params: Params, carry: tuple[Carry, Array], obs: Array, key: Array) -> tuple[Any, Array]:
        own, has_goal = carry
        keep_key, goal_key, key = jax.random.split(key, 3)
        keeps_goal = has_goal & ~jax.random.bernoulli(keep_key, _NEW_GOAL)
        anew = self.agent.model.aim_at_random(params, own.belief, goal_key)  # type: ignore[attr-defined]
        own = own._replace(belief=select(keeps_goal, own.belief, anew))
        own, plan = self.agent.act(params, own, obs, key)
        return (own, jnp.array(True)), plan
