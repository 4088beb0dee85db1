"""A MuJoCo task behind Gymnasium's interface."""

from typing import Any

import gymnasium
import numpy as np

from wmplan.envs.task_env import TaskEnv, TaskLanes


class TaskAsGym(gymnasium.Env):
    def __init__(self, env: TaskEnv) -> None:
        self._lanes = TaskLanes(env, 1)
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (env.spec.obs_size,), np.float32)
        self.action_space = gymnasium.spaces.Box(-1, 1, (env.spec.actions.size,), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        episode_seed = int(self.np_random.integers(2**32)) if seed is None else seed % 2**32
        return np.array(self._lanes.reset(0, episode_seed).obs), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        (step,) = self._lanes.step([0], np.clip(action, -1, 1)[None])
        info = {
            "success": bool(step.success),
            "collision": bool(step.cost),
            "clearance": float(step.clearance),
            "diverged": bool(step.diverged),
        }
        return step.obs, float(step.reward), bool(step.terminated), bool(step.truncated | step.diverged), info
