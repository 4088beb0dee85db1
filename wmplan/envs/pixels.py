"""Images in the place of an env's observations."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import mujoco
import numpy as np
from PIL import Image

from wmplan.core.episode import Step
from wmplan.core.errors import InputError
from wmplan.core.protocols import HostEnvs
from wmplan.envs.camera import Camera
from wmplan.envs.dmc import DmcEnv
from wmplan.envs.gym_lanes import GymLanes
from wmplan.envs.task import Sim
from wmplan.envs.task_env import TaskLanes


class _PixelLanes:
    """`step` leaves `obs` empty for `frame` to fill, so that an action repeat draws once."""

    def __init__(self, lanes: HostEnvs, size: int) -> None:
        self._lanes, self.spec, self.size = lanes, lanes.spec.of_images((size, size, 3)), lanes.size

    def frame(self, lane: int) -> np.ndarray:
        raise NotImplementedError

    def reset(self, lane: int, seed: int) -> Step:
        return self._lanes.reset(lane, seed)._replace(obs=self.frame(lane))

    def step(self, lanes: Sequence[int], actions: np.ndarray) -> list[Step]:
        return [step._replace(obs=None) for step in self._lanes.step(lanes, actions)]

    def state(self, lane: int) -> Any:
        return self._lanes.state(lane)


class Photographer:
    """Draws the states of a MuJoCo task."""

    def __init__(self, model: mujoco.MjModel, size: int, camera: str) -> None:
        self._model, self._data, self._camera = model, mujoco.MjData(model), Camera(model, size, camera)

    def frame(self, sim: Sim) -> np.ndarray:
        self._data.qpos, self._data.mocap_pos = sim.qpos, sim.mocap
        mujoco.mj_fwdPosition(self._model, self._data)
        return self._camera.picture(self._model, self._data).ravel()

    def close(self) -> None:
        self._camera.close()


class TaskPixels(_PixelLanes):
    def __init__(self, lanes: TaskLanes, model: mujoco.MjModel, size: int, camera: str) -> None:
        super().__init__(lanes, size)
        self._photographer = Photographer(model, size, camera)

    def frame(self, lane: int) -> np.ndarray:
        return self._photographer.frame(self.state(lane).sim)

    def close(self) -> None:
        self._photographer.close()


class Unobserved(gymnasium.ObservationWrapper):
    """Sets the env's own observation aside, so that its space may be of any kind."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self.observation_space = gymnasium.spaces.Discrete(1)

    def observation(self, observation: Any) -> int:
        self.latest = observation
        return 0


class GymPixels(_PixelLanes):
    """Of `Unobserved` envs: the observation if it is an image, else MuJoCo's camera, else `render`."""

    def __init__(self, lanes: GymLanes, size: int, camera: str) -> None:
        super().__init__(lanes, size)
        self._envs: dict[int, Any] = lanes.envs
        first: Any = self._envs[0]
        self._camera = None
        space, model = first.env.observation_space, getattr(first.unwrapped, "model", None)
        self._is_image = space.dtype == np.uint8 and len(space.shape) == 3 and space.shape[2] in (1, 3)
        if isinstance(model, mujoco.MjModel) and not self._is_image:
            self._camera = Camera(model, size, camera, getattr(first.unwrapped, "usual_camera", 0))
        elif camera:
            raise InputError("env.camera applies to envs that MuJoCo draws, and this one draws itself.")
        elif not self._is_image and "rgb_array" not in first.metadata.get("render_modes", ()):
            raise InputError(
                "env.pixels needs a MuJoCo env, one that observes a uint8 image of the shape (height, width, "
                "1 or 3), or one with the render mode 'rgb_array'."
            )

    def frame(self, lane: int) -> np.ndarray:
        env = self._envs[lane]
        if self._camera:
            return self._camera.picture(env.unwrapped.model, env.unwrapped.data).ravel()
        picture = np.asarray(env.latest if self._is_image else _rendered(env.unwrapped))
        image = Image.fromarray(np.broadcast_to(picture, (*picture.shape[:2], 3)))
        height, width, _ = self.spec.image
        return np.asarray(image.resize((width, height), Image.Resampling.BOX)).ravel()

    def close(self) -> None:
        if self._camera:
            self._camera.close()
        self._lanes.close()


class Photographed(gymnasium.ObservationWrapper):
    """A dm_control task for the user's own loop, with the images that `GymPixels` gives a run."""

    def __init__(self, env: DmcEnv, size: int) -> None:
        super().__init__(env)
        self.observation_space = gymnasium.spaces.Box(0, 255, (size, size, 3), np.uint8)
        self._scene, self._camera = (env.model, env.data), Camera(env.model, size, default=env.usual_camera)

    def observation(self, observation: Any) -> np.ndarray:
        return self._camera.picture(*self._scene)

    def close(self) -> None:
        self._camera.close()


def _rendered(env: gymnasium.Env) -> Any:
    env.render_mode = "rgb_array"
    try:
        return env.render()
    except gymnasium.error.DependencyNotInstalled as error:
        raise InputError(f"env.pixels cannot draw this env: {error}") from None
