"""A task of the dm_control suite as a Gymnasium env."""

import warnings
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from wmplan.core.errors import InputError, unknown
from wmplan.envs.camera import no_opengl


class DmcEnv(gymnasium.Env):
    """One step is one of dm_control's, so an episode has 1,000 whatever the action repeat."""

    def __init__(self, name: str, **task_kwargs: Any) -> None:
        try:
            with warnings.catch_warnings(action="ignore"):  # GLFW warns of no display, which none needs
                from dm_control import suite
                from dm_control.rl.control import PhysicsError
        except ImportError as error:
            raise InputError(
                f"dmc:{name} needs dm_control ({error}). Install it with: pip install 'wmplan[dmc]'"
            ) from None
        tasks = {f"{domain}-{task}": (domain, task) for domain, task in suite.ALL_TASKS}
        if name not in tasks:
            raise unknown("dm_control task", name, tasks, list_choices=False)
        # A few tasks draw their model when they are loaded, and every lane must get the same one.
        self._env = suite.load(*tasks[name], task_kwargs={"random": 0} | task_kwargs)
        if name == "quadruped-escape":  # its reset hands the terrain to dm_control's renderer
            try:
                self._env.reset()
            except Exception as error:
                raise no_opengl(f"dmc:{name}", error) from None
        self._divergence = PhysicsError
        self.model, self.data = self._env.physics.model.ptr, self._env.physics.data.ptr
        self.usual_camera = 2 if name.startswith("quadruped") else 0  # the ones that papers use
        action = self._env.action_spec()
        low, high = (np.broadcast_to(bound, action.shape) for bound in (action.minimum, action.maximum))
        self.action_space = spaces.Box(low, high, dtype=np.float64)
        self.observation_space = spaces.Dict(
            {
                key: spaces.Box(-np.inf, np.inf, spec.shape)
                for key, spec in self._env.observation_spec().items()
            }
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self._env.task.random.seed(seed)
        self._obs = self._env.reset().observation
        return self._obs, {}

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        try:
            step = self._env.step(action)
        except self._divergence:
            return self._obs, 0.0, False, True, {}  # `data.warning` says so to whoever plays it
        self._obs, terminated = step.observation, step.discount == 0
        return self._obs, step.reward, terminated, step.last() and not terminated, {}
