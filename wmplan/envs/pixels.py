"""Replaces an env's observations with images."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import mujoco
import numpy as np
from jaxtyping import UInt8
from PIL import Image

from wmplan.core.episode import Step
from wmplan.core.errors import InputError
from wmplan.core.protocols import HostEnvs
from wmplan.envs.gym.vector import GymVectorEnv
from wmplan.envs.mujoco.camera import Camera
from wmplan.envs.mujoco.task_env import TaskVectorEnv
from wmplan.envs.task import Sim
from wmplan.envs.user_code import calling_env

_SMALLEST_SIDE = 11  # that SSIM can score
_NO_OWN_IMAGE = (
    "env.image_size=0 keeps the env's own image, so the env must observe a uint8 image of the shape (height, "
    f"width, 1 or 3), with sides of at least {_SMALLEST_SIDE}."
)


class _PixelEnvs:
    """`step` leaves `obs` empty for `frame` to fill, so that a repeated action renders only once."""

    def __init__(self, envs: HostEnvs, shape: tuple[int, ...]) -> None:
        self._inner, self.spec, self.size = envs, envs.spec.of_images(shape), envs.size

    def frame(self, slot: int) -> np.ndarray:
        raise NotImplementedError

    def reset(self, slot: int, seed: int) -> Step:
        return self._inner.reset(slot, seed)._replace(obs=self.frame(slot))

    def step(self, slots: Sequence[int], actions: np.ndarray) -> list[Step]:
        return [step._replace(obs=None) for step in self._inner.step(slots, actions)]

    def state(self, slot: int) -> Any:
        return self._inner.state(slot)


class Renderer:
    """Renders the states of a MuJoCo task."""

    def __init__(self, model: mujoco.MjModel, size: int, camera: str) -> None:
        if not size:
            raise InputError(_NO_OWN_IMAGE)
        self._model, self._data, self._camera = model, mujoco.MjData(model), Camera(model, size, camera)

    def frame(self, sim: Sim) -> np.ndarray:
        self._data.qpos, self._data.mocap_pos = sim.qpos, sim.mocap
        mujoco.mj_fwdPosition(self._model, self._data)
        return self._camera.render(self._model, self._data).ravel()

    def close(self) -> None:
        self._camera.close()


class TaskPixels(_PixelEnvs):
    def __init__(self, envs: TaskVectorEnv, model: mujoco.MjModel, size: int, camera: str) -> None:
        super().__init__(envs, (size, size, 3))
        self._renderer = Renderer(model, size, camera)

    def frame(self, slot: int) -> np.ndarray:
        return self._renderer.frame(self.state(slot).sim)

    def close(self) -> None:
        self._renderer.close()


class Unobserved(gymnasium.ObservationWrapper):
    """Keeps the env's own observation in `latest` and reports none, so that its space may be of any kind."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self.observation_space = gymnasium.spaces.Discrete(1)

    def observation(self, observation: Any) -> int:
        self.latest = observation
        return 0


class GymImages:
    """Images of a Gymnasium env: the observation if it is one, else MuJoCo's camera, else `render`."""

    def __init__(self, env: gymnasium.Env, size: int, camera: str = "") -> None:
        self._size, self._camera = size, None
        space, model = getattr(env, "observation_space", None), getattr(env.unwrapped, "model", None)
        self._observes_image = _is_image(space)
        if not (size or observes_image(env)):
            raise InputError(_NO_OWN_IMAGE)
        self.shape: tuple[int, ...] = (size, size, 3) if size else getattr(space, "shape", ())
        if isinstance(model, mujoco.MjModel) and not self._observes_image:
            self._camera = Camera(model, size, camera, getattr(env.unwrapped, "default_camera", 0))
        elif camera:
            raise InputError("env.camera applies to envs that MuJoCo draws, and this one draws itself.")
        elif not self._observes_image and "rgb_array" not in env.metadata.get("render_modes", ()):
            raise InputError(
                "env.pixels needs a MuJoCo env, one that observes a uint8 image of the shape (height, width, "
                "1 or 3), or one with the render mode 'rgb_array'."
            )

    def image(self, env: Any, observation: Any) -> UInt8[np.ndarray, "height width channels"]:
        """`env` is any copy of the one that this was made for."""
        if self._camera:
            return self._camera.render(env.unwrapped.model, env.unwrapped.data)
        given = observation if self._observes_image else _rendered(env.unwrapped)
        if not _is_image(pixels := np.asarray(given)):
            source = "observation" if self._observes_image else "render"
            shown = f"{pixels.dtype} of the shape {pixels.shape}" if pixels.ndim else repr(given)
            raise InputError(
                f"The env's {source} gave {shown}. env.pixels needs a uint8 image of the shape "
                "(height, width, 1 or 3)."
            )
        if not self._size:
            if pixels.shape != self.shape:
                raise InputError(f"The env's image has the shape {pixels.shape}, and its space {self.shape}.")
            return pixels.copy()
        image = Image.fromarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))
        return np.array(image.resize((self._size, self._size), Image.Resampling.BOX))

    def close(self) -> None:
        if self._camera:
            self._camera.close()
        self._camera = None


class GymPixels(_PixelEnvs):
    """Images of Gymnasium envs, each wrapped in `Unobserved`."""

    def __init__(self, envs: GymVectorEnv, size: int, camera: str) -> None:
        self._envs: dict[int, Any] = envs.envs
        first: Any = self._envs[0]
        self._images = GymImages(first.env, size, camera)
        super().__init__(envs, self._images.shape)

    def frame(self, slot: int) -> np.ndarray:
        return self._images.image(self._envs[slot], self._envs[slot].latest).ravel()

    def close(self) -> None:
        self._images.close()
        self._inner.close()


class RenderedObservation(gymnasium.ObservationWrapper, gymnasium.utils.RecordConstructorArgs):
    """A Gymnasium env for the user's own loop, with the images that `GymPixels` gives a run."""

    def __init__(self, env: gymnasium.Env, size: int) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, size=size)
        gymnasium.ObservationWrapper.__init__(self, env)
        self._images = GymImages(env, size)
        self.observation_space = gymnasium.spaces.Box(0, 255, self._images.shape, np.uint8)

    def observation(self, observation: Any) -> np.ndarray:
        return self._images.image(self.env, observation)

    def close(self) -> None:
        self._images.close()
        super().close()


def observes_image(env: gymnasium.Env) -> bool:
    """One that can be scored as it is."""
    space: Any = getattr(env, "observation_space", None)
    return _is_image(space) and min(space.shape[:2]) >= _SMALLEST_SIDE


def _is_image(space_or_array: Any) -> bool:
    shape: tuple[int, ...] = getattr(space_or_array, "shape", None) or ()
    return len(shape) == 3 and shape[2] in (1, 3) and space_or_array.dtype == np.uint8


def _rendered(env: gymnasium.Env) -> Any:
    with calling_env("render", "Define render(self), and return an RGB image."):
        env.render_mode = "rgb_array"
        try:
            return env.render()
        except gymnasium.error.DependencyNotInstalled as error:
            raise InputError(f"env.pixels cannot draw this env: {error}") from None
