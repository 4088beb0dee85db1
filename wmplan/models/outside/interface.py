"""What an outside model takes and gives. A run stores it, so that its agent loads without the env."""

import math
from typing import Literal

import numpy as np
from jaxtyping import Float, Shaped
from msgspec import Struct

from wmplan.core.spec import Actions

SIGNALS = ("reward", "cost", "continues", "clearance")  # the optional results, each [b n h]


class Interface(Struct, frozen=True):
    obs_shape: tuple[int, ...]
    obs_order: tuple[int, ...] = ()  # for each of the model's channels, ours; empty if they are the same
    context: int = 0  # rows of history; 0 means the whole episode so far
    one_hot: bool = False  # whether it takes a Discrete action so, and not as the env's integer
    signals: tuple[str, ...] = ()  # those of `SIGNALS` that it predicts
    stochastic: bool = False  # whether two calls with the same arguments differ
    forecasts: Literal["obs", "latent", ""] = "obs"  # the result that fidelity scores, if any
    latent_size: int = 0
    goals: bool = False  # whether it is used to reach goals
    extras: tuple[str, ...] = ()  # those in use of the results "distance" and "value", and of `propose`

    @property
    def results(self) -> list[str]:
        """Those of the shape [b n h] that are read."""
        return [*SIGNALS, *(name for name in self.extras if name != "propose")]

    @property
    def forecast_size(self) -> int:
        return math.prod(self.obs_shape) if self.forecasts == "obs" else self.latent_size

    def obs_to_model(self, obs: Shaped[np.ndarray, "*n o"]) -> np.ndarray:
        ordered = obs[..., self.obs_order] if self.obs_order else obs
        return np.array(ordered, order="C").reshape(*obs.shape[:-1], *self.obs_shape)

    def obs_from_model(self, obs: Float[np.ndarray, "b n h ..."]) -> Float[np.ndarray, "b n h o"]:
        flat = obs.reshape(*obs.shape[:3], -1)
        return flat[..., np.argsort(self.obs_order)] if self.obs_order else flat

    def actions_from_model(self, space: Actions, actions: np.ndarray) -> Float[np.ndarray, "*n a"]:
        if space.discrete and self.one_hot:
            return np.eye(space.size, dtype=np.float32)[actions.argmax(-1)]
        if space.discrete:
            return (actions.round() - space.low[0] == np.arange(space.size)).astype(np.float32)
        low, high = np.array(space.low), np.array(space.high)
        return (2 * (actions - low) / np.where(high > low, high - low, 1) - 1).clip(-1, 1).astype(np.float32)

    def actions_to_model(self, space: Actions, actions: Float[np.ndarray, "*n a"]) -> np.ndarray:
        """From [-1, 1] to the env's units, as a new array."""
        if space.discrete and self.one_hot:
            return np.eye(space.size, dtype=np.float32)[actions.argmax(-1)]
        if space.discrete:
            return int(space.low[0]) + actions.argmax(-1, keepdims=True)
        if set(space.low) == {-1} and set(space.high) == {1}:
            return np.array(actions, np.float32, order="C")
        scaled = np.empty(actions.shape, np.float32)
        for i, (low, high) in enumerate(zip(space.low, space.high, strict=True)):  # faster than broadcasting
            column = actions[..., i] * ((high - low) / 2) + (high + low) / 2
            scaled[..., i] = np.minimum(np.maximum(column, low), high)  # rounding must not leave the bounds
        return scaled
