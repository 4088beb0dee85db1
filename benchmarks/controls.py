"""Policies without a model, for `wmplan compare --policies`."""

import numpy as np


def towards_goal(obs: dict[str, np.ndarray]) -> np.ndarray:
    """For the point mazes. It knows nothing of the walls."""
    return np.clip(10 * (obs["desired_goal"] - obs["achieved_goal"]) - obs["observation"][2:], -1, 1)


def slow_down(obs: np.ndarray) -> int:
    """For highway-env: always its action SLOWER."""
    return 4
