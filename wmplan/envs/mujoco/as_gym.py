"""A MuJoCo task behind Gymnasium's interface."""

from typing import Any

import gymnasium
import numpy as np

from wmplan.core.episode import Step
from wmplan.envs.mujoco.task_env import TaskEnv
from wmplan.envs.pixels import Renderer


class TaskAsGym(gymnasium.Env):
    def __init__(self, env: TaskEnv, envs: Any, render_mode: str | None, image_size: int) -> None:
        """`envs` is a vector env of the task with one slot. It may observe pixels."""
        self._envs = envs
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 1 / env.step_seconds}
        self.render_mode = render_mode
        self._model = env.model
        self._image_size = image_size
        self._renderer: Renderer | None = None  # made at the first render, as it needs OpenGL
        self._closed = False
        self._image = self._envs.spec.image
        self.observation_space = (
            gymnasium.spaces.Box(0, 255, self._image, np.uint8)
            if self._image
            else gymnasium.spaces.Box(-np.inf, np.inf, (env.spec.obs_size,), np.float32)
        )
        self.action_space = gymnasium.spaces.Box(-1, 1, (env.spec.actions.size,), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        episode_seed = int(self.np_random.integers(2**32)) if seed is None else seed % 2**32
        step = self._envs.reset(0, episode_seed)
        return self._observation(step), _info(step)  # a recorder needs the same keys in every info

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        (step,) = self._envs.step([0], np.clip(action, -1, 1)[None])
        truncated = bool(step.truncated | step.diverged)
        return self._observation(step), float(step.reward), bool(step.terminated), truncated, _info(step)

    def render(self) -> Any:
        if self._image:
            return self._envs.frame(0).reshape(self._image)
        size = self._image_size
        self._renderer = self._renderer or Renderer(self._model, size, "")
        return self._renderer.frame(self._envs.state(0).sim).reshape(size, size, 3)

    def close(self) -> None:
        if self._renderer:
            self._renderer.close()
        if not self._closed:  # Gymnasium allows a second call
            self._envs.close()
        self._renderer, self._closed = None, True

    def _observation(self, step: Step) -> np.ndarray:
        return self._envs.frame(0).reshape(self._image) if self._image else np.array(step.obs)


def _info(step: Step) -> dict[str, Any]:
    return {
        "success": bool(step.success == 1),
        "collision": bool(step.cost),
        "clearance": float(step.clearance),
        "diverged": bool(step.diverged),
    }
