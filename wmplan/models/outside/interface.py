"""What an outside model takes and gives. A run stores it, so that its agent loads without the env."""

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

    def obs_to_model(self, obs: Shaped[np.ndarray, "*n o"]) -> np.ndarray:
        ordered = obs[..., self.obs_order] if self.obs_order else obs
        return np.array(ordered, order="C").reshape(*obs.shape[:-1], *self.obs_shape)

    def obs_from_model(self, obs: Float[np.ndarray, "b n h ..."]) -> Float[np.ndarray, "b n h o"]:
        flat = obs.reshape(*obs.shape[:3], -1)
        return flat[..., np.argsort(self.obs_order)] if self.obs_order else flat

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
