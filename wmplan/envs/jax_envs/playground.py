"""MuJoCo Playground's dm_control tasks, which run in MJX."""

import copy
import json
from contextlib import redirect_stdout
from functools import cache
from typing import Any

import gymnasium
import mujoco

from wmplan.core.errors import InputError, unknown
from wmplan.core.extras import require_extra
from wmplan.envs.jax_envs.as_gym import JaxAsGym, with_time_limit
from wmplan.envs.jax_envs.compiled import CompiledEnv
from wmplan.envs.mujoco.camera import Camera

# Playground leaves these to its own trainers, or needs Warp for them.
_NOT_ITS_TO_SET = {
    "action_repeat": "env.action_repeat",
    "vision": "env.pixels",
    "impl": "the default, which is MJX in JAX",
}


class PlaygroundEnv(JaxAsGym):
    """`model` and `data` mirror the episode in C MuJoCo, for cameras."""

    def __init__(self, name: str, render_mode: str | None, image_size: int, config: dict[str, Any]) -> None:
        env, compiled, max_steps = _load(name, json.dumps(config, sort_keys=True))
        super().__init__(compiled, max_steps)
        self.model = copy.copy(env.mj_model)  # a camera changes its visual settings
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 1 / env.dt}
        self.render_mode = render_mode
        self._image_size = image_size
        self._camera: Camera | None = None  # made at the first render, so that states need no OpenGL

    @property
    def data(self) -> mujoco.MjData:
        data = mujoco.MjData(self.model)
        for name in "qpos", "mocap_pos", "mocap_quat":
            getattr(data, name)[:] = getattr(self.state.data, name)
        mujoco.mj_fwdPosition(self.model, data)
        return data

    def render(self) -> Any:
        self._camera = self._camera or Camera(self.model, self._image_size)
        return self._camera.render(self.model, self.data)

    def close(self) -> None:
        if self._camera:
            self._camera.close()
        self._camera = None


def make(name: str, *, render_mode: str | None = None, image_size: int = 64, **config: Any) -> gymnasium.Env:
    """`config` overrides entries of the task's own, such as `ctrl_dt`."""
    for key in sorted(config.keys() & _NOT_ITS_TO_SET.keys()):
        raise InputError(f"env.kwargs.{key} has no effect on playground:{name}. Use {_NOT_ITS_TO_SET[key]}.")
    return with_time_limit(PlaygroundEnv(name, render_mode, image_size, config))


@cache
def _load(name: str, overrides: str) -> tuple[Any, CompiledEnv, int]:
    """Once for each task and config, since tracing MJX takes seconds. `overrides` is JSON."""
    require_extra("playground", f"playground:{name}", "mujoco_playground")
    with redirect_stdout(None):  # Warp, which is not used here, prints a greeting
        from mujoco_playground import dm_control_suite as suite

    if name not in suite.ALL_ENVS:
        raise unknown("Playground task", name, suite.ALL_ENVS)
    config = suite.get_default_config(name)
    env = suite.load(name, config, json.loads(overrides) | {"impl": "jax"})
    return env, CompiledEnv(env), config.episode_length
