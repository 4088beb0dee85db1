"""What an environment observes and accepts, and the mapping to the flat vectors used inside."""

import math
from typing import Any, Literal

import jax
import jax.numpy as jnp
import msgspec
import numpy as np
from jaxtyping import Array, Float

from wmplan.core.errors import InputError

SuccessAt = Literal["any", "last"]  # the steps of an episode at which success counts


class Field(msgspec.Struct, frozen=True):
    """One array in an observation. `path` leads to it through nested dicts."""

    path: tuple[str, ...]
    size: int
    first_class: int | None = None  # set for a Discrete entry, which becomes one-hot

    @property
    def name(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.path)

    def find(self, obs: Any) -> Any:
        """This entry of `obs`, as the env gave it."""
        try:
            for key in self.path:
                obs = obs[key]
            return obs
        except (KeyError, IndexError, TypeError):
            raise InputError(f"The observation has no entry {self.name}.") from None

    def read(self, obs: Any) -> np.ndarray:
        obs = self.find(obs)
        if self.first_class is not None:
            value = np.asarray(obs).item()
            last = self.first_class + self.size - 1
            if value not in range(self.first_class, last + 1):
                raise InputError(
                    f"{self.name} is {value!r:.40}. It must be one integer from {self.first_class} to {last},"
                    " as observation_space says."
                )
            return np.arange(self.size) == value - self.first_class
        flat = np.ravel(obs)
        if flat.size != self.size:
            raise InputError(f"{self.name} has {flat.size} numbers, but its space has {self.size}.")
        return flat


class Actions(msgspec.Struct, frozen=True):
    """Agents act in [-1, 1]^size. A Discrete action is the position of the largest entry."""

    size: int
    discrete: bool = False
    low: tuple[float, ...] = ()  # the env's bounds, flat; for Discrete, its first action
    high: tuple[float, ...] = ()
    shape: tuple[int, ...] = ()
    dtype: str = "float32"

    def canonical(self, action: Float[Array, "*n a"]) -> Float[Array, "*n a"]:
        """The action as it takes effect, which is how models see it: clipped, or one-hot."""
        if self.discrete:
            one_hot = jax.nn.one_hot(action.argmax(-1), self.size)
            return jnp.where(jnp.isnan(action), action, one_hot)  # a failed plan must stay visible
        return jnp.clip(action, -1, 1)

    def to_env(self, action: Float[np.ndarray, " a"]) -> Any:
        if self.discrete:
            return int(self.low[0]) + int(action.argmax())
        low, high = np.array(self.low), np.array(self.high)
        scaled = low + (action.astype(np.float64) + 1) / 2 * (high - low)
        return np.clip(scaled, low, high).astype(self.dtype).reshape(self.shape)


class Spec(msgspec.Struct, frozen=True):
    fields: tuple[Field, ...]
    actions: Actions
    max_steps: int  # env steps after which an episode is cut
    tolerance: float = 0.25  # the largest acceptable open-loop RMSE, in training standard deviations
    collision_kinds: tuple[str, ...] = ()
    image: tuple[int, ...] = ()  # height, width and channels, if the one field is an image
    tiled: bool = False  # whether the env's own frames were tiled into one image
    success_at: SuccessAt = "any"

    @property
    def obs_size(self) -> int:
        return sum(field.size for field in self.fields)

    @property
    def obs_dtype(self) -> type:
        return np.uint8 if self.image else np.float32

    @property
    def channels(self) -> list[str]:
        return [f"{field.name}[{i}]" for field in self.fields for i in range(field.size)]

    def of_images(self, shape: tuple[int, ...]) -> "Spec":
        return msgspec.structs.replace(self, fields=(Field((), math.prod(shape)),), image=shape)

    def flatten(self, obs: Any) -> Float[np.ndarray, " o"]:
        if self.image:
            frame = np.asarray(obs)
            if (frame.shape, frame.dtype) != (self.image, np.uint8):
                raise InputError(
                    f"The observation must be a uint8 image of the shape {self.image}, "
                    f"not {frame.dtype} of the shape {frame.shape}."
                )
            return frame.flatten()
        with np.errstate(over="ignore"):  # too large for float32 becomes inf, which callers refuse
            return np.concatenate([field.read(obs).astype(np.float32) for field in self.fields])
