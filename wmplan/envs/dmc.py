"""A task of the dm_control suite as a Gymnasium env."""

import sys
import warnings
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from wmplan.core.errors import InputError, unknown
from wmplan.envs.mujoco.camera import Camera, no_opengl


def _how_to_install() -> str:
    if sys.version_info < (3, 13):  # the marker of the extra in pyproject.toml
        return "Install it with: pip install 'wmplan[dmc]'"
    return (
        "Its dependency labmaze has no wheel past Python 3.12, so the extra `dmc` is empty on this Python. "
        "Use Python 3.12, from wmplan's folder: python3.12 -m venv dmc-venv && "
        "dmc-venv/bin/pip install '.[dmc]'"
    )


class DmcEnv(gymnasium.Env):
    """One step is one of dm_control's, so an episode has 1,000 whatever the action repeat."""

    def __init__(
        self, name: str, *, render_mode: str | None = None, image_size: int = 64, **task_kwargs: Any
    ) -> None:
        try:
            with warnings.catch_warnings(action="ignore"):  # GLFW warns of no display, which is not needed
                from dm_control import suite
                from dm_control.rl.control import PhysicsError
        except ImportError as error:
            raise InputError(f"dmc:{name} needs dm_control ({error}). {_how_to_install()}") from None
        tasks = {f"{domain}-{task}": (domain, task) for domain, task in suite.ALL_TASKS}
        if name not in tasks:
            raise unknown("dm_control task", name, tasks, list_choices=False)
        # A few tasks randomise their model on loading, and every copy must get the same one.
        self._env = suite.load(*tasks[name], task_kwargs={"random": 0} | task_kwargs)
        if name == "quadruped-escape":  # its reset hands the terrain to dm_control's renderer
            try:
                self._env.reset()
            except Exception as error:
                raise no_opengl(f"dmc:{name}", error) from None
        self._divergence = PhysicsError
        self.model, self.data = self._env.physics.model.ptr, self._env.physics.data.ptr
        self.default_camera = 2 if name.startswith("quadruped") else 0  # as in published results
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 1 / self._env.control_timestep()}
        self.render_mode, self._image_size = render_mode, image_size
        self._camera: Camera | None = None  # made at the first render, so that states need no OpenGL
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
            self._env.task.random.seed(seed % 2**32)
        self._obs = self._env.reset().observation
        return self._observation(), {}

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        try:
            step = self._env.step(action)
        except self._divergence:
            return self._observation(), 0.0, False, True, {}  # `GymVectorEnv` sees it in `data.warning`
        self._obs, terminated = step.observation, bool(step.discount == 0)
        return self._observation(), float(step.reward or 0), terminated, step.last() and not terminated, {}

    def render(self) -> Any:
        self._camera = self._camera or Camera(self.model, self._image_size, default=self.default_camera)
        return self._camera.render(self.model, self.data)

    def close(self) -> None:
        if self._camera:
            self._camera.close()
        self._camera = None

    def _observation(self) -> dict[str, np.ndarray]:
        """dm_control gives float64, and some of its arrays are views of the simulation's state."""
        return {key: np.array(value, np.float32) for key, value in self._obs.items()}
