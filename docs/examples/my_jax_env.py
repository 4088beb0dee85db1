from typing import NamedTuple

import jax
import jax.numpy as jnp


class State(NamedTuple):
    obs: jax.Array  # the position and the velocity
    reward: jax.Array
    done: jax.Array
    info: dict


class Hover:
    """Fly to the origin in gusts of wind, and stay there."""

    action_size = 2
    episode_length = 50

    def reset(self, key):
        key, start = jax.random.split(key)
        position = jax.random.uniform(start, (2,), minval=-1, maxval=1)
        return self._state(position, jnp.zeros(2), key)

    def step(self, state, action):
        key, gust = jax.random.split(state.info["key"])
        position, velocity = jnp.split(state.obs, 2)
        velocity = 0.8 * velocity + 0.2 * action + 0.02 * jax.random.normal(gust, (2,))
        return self._state(position + 0.2 * velocity, velocity, key)

    def _state(self, position, velocity, key):
        distance = jnp.linalg.norm(position)
        info = {"key": key, "success": distance < 0.1}
        return State(jnp.concatenate([position, velocity]), jnp.exp(-3 * distance), distance > 3, info)
