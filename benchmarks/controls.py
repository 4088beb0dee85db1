"""Policies without a model, for `wmplan compare --policies`, and a planner that ignores its model."""

from dataclasses import dataclass

import jax
import numpy as np

from wmplan.agents.random import Random
from wmplan.core.protocols import PlanSpace, Problem
from wmplan.core.spec import Actions


@dataclass(frozen=True)
class Wander:
    """Holds each random action for about ten steps. Every model is then scored on the same episodes."""

    space: PlanSpace
    rollouts = 0

    @property
    def _agent(self) -> Random:
        return Random(Actions(self.space.action_size), hold=0.9)

    def initial(self) -> jax.Array:
        return self._agent.initial(None)

    def plan(self, state: jax.Array, problem: Problem, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        action, plan = self._agent.act(None, state, None, key)
        return action, plan.repeat(self.space.horizon, 0)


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
