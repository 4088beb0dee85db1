"""Policies without a model, for `wmplan compare --policies`, and a planner that ignores its model."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from wmplan.core.protocols import PlanSpace, Problem


@dataclass(frozen=True)
class Wander:
    """Holds each random action for about ten steps. Every model is then scored on the same episodes."""

    space: PlanSpace
    rollouts = 0

    def initial(self) -> jax.Array:
        return jnp.zeros(self.space.shape)

    def plan(self, state: jax.Array, problem: Problem, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        draw_key, hold_key = jax.random.split(key)
        fresh = jax.random.uniform(draw_key, state.shape[1:], minval=-1, maxval=1)
        plan = jnp.where(jax.random.bernoulli(hold_key, 0.9) & state.any(), state, fresh)
        return plan, plan


def towards_goal(obs: dict[str, np.ndarray]) -> np.ndarray:
    """For the point mazes. It knows nothing of the walls."""
    return np.clip(10 * (obs["desired_goal"] - obs["achieved_goal"]) - obs["observation"][2:], -1, 1)


def slow_down(obs: np.ndarray) -> int:
    """For highway-env: always its action SLOWER."""
    return 4


def reach_then_carry(obs: np.ndarray) -> np.ndarray:
    """For Meta-World: to the object with an open gripper, then with a closed one to the goal."""
    hand, thing, goal = obs[:3], obs[4:7], obs[-3:]
    is_near = np.linalg.norm(thing - hand) < 0.05
    return np.clip([*(20 * (goal - thing if is_near else thing - hand)), 1 if is_near else -1], -1, 1)
