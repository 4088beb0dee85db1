"""Replaces an env's observations with images."""

from collections.abc import Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any

import gymnasium
import msgspec
import mujoco
import numpy as np
from jaxtyping import UInt8

from wmplan.core.episode import Step
from wmplan.core.errors import InputError
from wmplan.core.protocols import HostEnvs
from wmplan.core.spec import Spec
from wmplan.envs.gym.spaces import flatten_order
from wmplan.envs.gym.vector import GymVectorEnv
from wmplan.envs.mujoco.camera import Camera
from wmplan.envs.mujoco.task_env import TaskVectorEnv
from wmplan.envs.own_images import SMALLEST_SIDE, OwnImages, is_plain_image, resized
from wmplan.envs.task import Sim
from wmplan.envs.user_code import calling_env

DEFAULT_CAMERA = "default"  # as env.camera, it draws an env that would otherwise be seen in its own images
_NO_OWN_IMAGE = (
    "env.image_size=0 keeps the env's own images, so the env must observe some, with sides of at least "
    f"{SMALLEST_SIDE}."
)


class PixelEnvs:
    """`step` leaves `obs` empty for `frame` to fill, so that a repeated action renders only once."""

    def __init__(self, envs: HostEnvs, shape: tuple[int, ...]) -> None:
        self.inner = envs
        self.spec = envs.spec.of_images(shape)
        self.size = envs.size

    @property
    def hidden_channels(self) -> list[str]:
        return self.inner.spec.channels

    def hidden_state(self, slot: int, obs: np.ndarray) -> np.ndarray:
        """What the env would observe without images, given the latest `obs` of `inner`."""
        return obs

    def frame(self, slot: int) -> np.ndarray:
        raise NotImplementedError

    def reset(self, slot: int, seed: int) -> Step:
        return self.inner.reset(slot, seed)._replace(obs=self.frame(slot))

    def step(self, slots: Sequence[int], actions: np.ndarray) -> list[Step]:
        return [step._replace(obs=None) for step in self.inner.step(slots, actions)]

    def state(self, slot: int) -> Any:
        return self.inner.state(slot)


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


class TaskPixels(PixelEnvs):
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
    """Images of a Gymnasium env: those that it observes, else MuJoCo's camera, else `render`."""

    def __init__(self, env: gymnasium.Env, size: int, camera: str = "") -> None:
        self._size = size
        self._camera = None
        own = OwnImages(getattr(env, "observation_space", None))
        self.own = own if own.size and (own.is_plain or not camera) else None
        self.shape: tuple[int, ...] = (size, size, 3)
        if not size:
            if not self.own or min(own.strip_shape[:2]) < SMALLEST_SIDE:
                raise InputError(_NO_OWN_IMAGE)
            self.shape = own.strip_shape
        model = getattr(env.unwrapped, "model", None)
        camera = "" if camera == DEFAULT_CAMERA else camera
        if isinstance(model, mujoco.MjModel) and not self.own:
            self._camera = Camera(model, size, camera, getattr(env.unwrapped, "default_camera", 0))
        elif camera:
            raise InputError("env.camera applies to envs that MuJoCo draws, and this one draws itself.")
        elif not self.own and "rgb_array" not in env.metadata.get("render_modes", ()):
            raise InputError(
                "env.pixels needs a MuJoCo env, one that observes uint8 images, or one with the render mode "
                "'rgb_array'."
            )

    def image(self, env: Any, observation: Any) -> UInt8[np.ndarray, "height width channels"]:
        """`env` is any copy of the one that this was made for."""
        if self._camera:
            return self._camera.render(env.unwrapped.model, env.unwrapped.data)
        if self.own:
            return self.own.tiled(observation, self._size) if self._size else self.own.strip(observation)
        given = _rendered(env.unwrapped)
        if not is_plain_image(pixels := np.asarray(given)):
            shown = f"{pixels.dtype} of the shape {pixels.shape}" if pixels.ndim else repr(given)
            raise InputError(
                f"The env's render gave {shown}. env.pixels needs a uint8 image of the shape "
                "(height, width, 1 or 3)."
            )
        return resized(pixels, self._size, self._size)

    def close(self) -> None:
        if self._camera:
            self._camera.close()
        self._camera = None


class GymPixels(PixelEnvs):
    """Images of Gymnasium envs, each wrapped in `Unobserved`."""

    def __init__(self, envs: GymVectorEnv, size: int, camera: str) -> None:
        self._envs: dict[int, Any] = envs.envs
        first: Any = self._envs[0]
        self._images = GymImages(first.env, size, camera)
        super().__init__(envs, self._images.shape)
        self.notes = envs.notes
        self.redraw_noise = envs.redraw_noise
        self.own = self._images.own
        self.is_strip = not size  # the env's own images, with every pixel kept
        self.spec = msgspec.structs.replace(self.spec, tiled=bool(self.own and not self.own.is_plain))
        if self.own and self.own.left_out:
            self.notes.warnings.add(
                f"With env.pixels the agent sees images only, and not {', '.join(self.own.left_out)}."
            )

    @cached_property
    def _hidden_spec(self) -> Spec:
        space = self._envs[0].env.observation_space
        fields = [field for field in flatten_order(space) if not OwnImages(field.find(space)).size]
        return msgspec.structs.replace(self.inner.spec, fields=tuple(sorted(fields, key=attrgetter("path"))))

    @property
    def hidden_channels(self) -> list[str]:
        return self._hidden_spec.channels

    def hidden_state(self, slot: int, obs: np.ndarray) -> np.ndarray:
        return self._hidden_spec.flatten(self._envs[slot].latest)

    def own_observation(self, obs: UInt8[np.ndarray, " o"]) -> Any:
        """A flat image in the env's own layout if it was kept at its own size, and else as one image."""
        return self.own.from_strip(obs) if self.own and self.is_strip else obs.reshape(self.spec.image).copy()

    def frame(self, slot: int) -> np.ndarray:
        return self._images.image(self._envs[slot], self._envs[slot].latest).ravel()

    def close(self) -> None:
        self._images.close()
        self.inner.close()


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


def _rendered(env: gymnasium.Env) -> Any:
    with calling_env("render", "Define render(self), and return an RGB image."):
        env.render_mode = "rgb_array"
        try:
            return env.render()
        except gymnasium.error.DependencyNotInstalled as error:
            raise InputError(f"env.pixels cannot draw this env: {error}") from None
