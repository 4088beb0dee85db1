"""For each built-in task, a controller that heads for the goal and ignores the obstacles."""

from dataclasses import dataclass

import jax.numpy as jnp

from wmplan.envs.tasks.geometry import length, rotate


def unit(vector):
    return vector / (length(vector) + 1e-6)


def pillars(obs):
    return unit(obs[2:4])


slalom = pillars


def arc(obs):
    """For `pillars`: a wide curve to the goal that never reads the pillars."""
    velocity = obs[:2]
    ahead = unit(obs[2:4])
    angle = jnp.clip(0.5 * (length(obs[2:4]) - 0.5), 0, 1.3)
    return 2 * (rotate(ahead, angle) - 0.5 * velocity)


def merge(obs):
    return jnp.array([0.5, -1.2 * obs[1] - 3 * obs[2]])


def reach(obs):
    tip, gap = obs[4:6], obs[6:8]
    forearm = tip - 0.5 * jnp.array([jnp.cos(obs[0]), jnp.sin(obs[0])])
    jacobian = jnp.array([[-tip[1], -forearm[1]], [tip[0], forearm[0]]])
    return 0.7 * unit(jnp.linalg.solve(jacobian.T @ jacobian + 0.01 * jnp.eye(2), jacobian.T @ gap))


def push(obs):
    pusher = obs[4:6]
    ahead = unit(obs[6:8])
    sideways = pusher - (pusher @ ahead) * ahead
    return 0.5 * ahead - 6 * sideways


@dataclass(frozen=True)
class Naive:
    task: str
    sees_state: bool = False

    def initial(self, params):
        return ()

    def act(self, params, carry, obs, key):
        return carry, jnp.clip(globals()[self.task](obs), -1, 1)[None]
