"""JAX envs with known answers."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp


class State(NamedTuple):
    obs: Any
    reward: Any
    done: Any
    metrics: dict
    info: dict


class Track:
    """The action is a speed. Past 2 the episode ends, and under -`floor` the simulation breaks down."""

    action_size = 1
    episode_length = 12

    def __init__(self, noise=0.0, floor=100.0):
        self.noise = noise
        self.floor = floor

    def reset(self, key):
        x = jax.random.uniform(key, (), minval=-1, maxval=1)
        info = {"key": key, "success": False, "damage": 0.0}
        return State({"x": x, "speed": jnp.zeros(1)}, 0, False, {"collision": 0}, info)

    def step(self, state, action):
        key, gust = jax.random.split(state.info["key"])
        x = state.obs["x"] + 0.5 * action[0] + self.noise * jax.random.normal(gust)
        is_broken = x < -self.floor
        # It changes the dicts that it was given, as Playground's tasks do.
        state.metrics["collision"] = (x < -1).astype(float)
        state.info.update(key=key, success=x > 2, damage=jnp.maximum(-x, 0))
        obs = {"x": jnp.where(is_broken, jnp.nan, x), "speed": action}
        return State(obs, action[0], ((x > 2) | is_broken).astype(float), state.metrics, state.info)


class Forgetful(Track):
    def reset(self, key):
        return super().reset(key)._replace(metrics={})


class Bare(Track):
    def reset(self, key):
        return jnp.zeros(1)


class Untraceable(Track):
    def step(self, state, action):
        return super().step(state, action) if action[0] > 0 else state
