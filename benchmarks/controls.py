"""Policies without a model, for `wmplan compare --policies`."""

import numpy as np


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
