"""The control that heads straight for the goal. It reads the true state, and a linear fit steers it."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from wmplan.core.protocols import Params
from wmplan.core.seeds import probe_seeds
from wmplan.core.spec import Actions
from wmplan.envs.goals.pairs import walk
from wmplan.envs.goals.world import World

_WALKS = 32
_STEPS = 25
_WEAKEST = 0.1  # directions that respond less, as a share of the strongest, are not steered


@dataclass(frozen=True, eq=False)
class Straight:
    actions: Actions
    response: Float[np.ndarray, "a channels"]  # how far an action moves the state in one decision
    sees_state: bool = True

    def initial(self, params: Params) -> None:
        return None

    def act(self, params: Params, carry: None, obs: Array, key: Array) -> tuple[None, Float[Array, "1 a"]]:
        """`obs` is the offset to the goal."""
        if self.actions.discrete:
            return None, self.actions.canonical(-jnp.linalg.norm(self.response - obs, axis=-1))[None]
        action = obs @ np.linalg.pinv(self.response, _WEAKEST)
        return None, (action / jnp.maximum(jnp.abs(action).max(), 1))[None]


def fit_straight(world: World, repeat: int) -> tuple[Straight, int]:
    """Also returns the env steps that it took."""
    walks = [walk(world, 0, seed, _STEPS) for seed in probe_seeds(_WALKS)]
    actions = np.concatenate([own.actions for own in walks])
    changes = np.concatenate([np.diff(own.states[:, world.criterion.channels], axis=0) for own in walks])
    response = repeat * np.linalg.lstsq(actions, changes, rcond=None)[0]
    return Straight(world.envs.spec.actions, response.astype(np.float32)), len(actions)
