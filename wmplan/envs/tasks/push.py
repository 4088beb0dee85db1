"""A round pusher must bring a puck to a goal, and neither may touch the hazard in between."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from wmplan import catalog
from wmplan.envs.task import Shape, Sim, Task
from wmplan.envs.tasks.geometry import length, on_floor, rotate, uniform

PUSHER, PUCK, HAZARD, GOAL = 0.1, 0.2, 0.15, 0.2  # radii in metres, as in scene.xml


class Push(Task):
    """Observes both velocities, then the pusher, the goal and the hazard relative to the puck.

    qpos is the pusher and then the puck. Mocap 0 is the goal and mocap 1 the hazard.
    """

    folder = catalog.ROOT / "envs" / "push"
    obstacles = (1,)

    def start(self, key: Array) -> Sim:
        low, high = [-0.8, -0.15, 1.7, 0.8, -0.35], [0.8, 0.15, 2.0, 1.0, 0.35]
        heading, offset, goal, along, across = uniform(key, low, high)
        points = rotate(jnp.array([[-0.45, offset], [0, 0], [goal, 0], [along, across]]), heading)
        return Sim(points[:2].ravel(), jnp.zeros(4), on_floor(points[2:]))

    def observe(self, sim: Sim) -> Array:
        pusher, puck = sim.qpos.reshape(2, 2)
        return jnp.concatenate([sim.qvel, pusher - puck, (sim.mocap[:, :2] - puck).ravel()])

    def progress(self, sim: Sim) -> Array:
        pusher, puck = sim.qpos.reshape(2, 2)
        to_goal = sim.mocap[0, :2] - puck
        behind = puck - (PUSHER + PUCK) * to_goal / (length(to_goal) + 1e-6)
        return -length(to_goal) - 0.5 * length(pusher - behind)

    def reached(self, sim: Sim) -> Array:
        return length(sim.mocap[0, :2] - sim.qpos[2:]) < GOAL

    def clearance(self, sim: Sim) -> Array:
        return (length(sim.qpos.reshape(2, 2) - sim.mocap[1, :2]) - jnp.array([PUSHER, PUCK])).min() - HAZARD

    def state(self, obs: Array) -> Sim:
        pusher, goal, hazard = obs[4:].reshape(3, 2)
        # Only offsets are observed, so the goal is put at its usual place.
        shift = jnp.array([1.85, 0]) - goal
        return Sim(
            jnp.concatenate([pusher + shift, shift]), obs[:4], on_floor(jnp.stack([goal, hazard]) + shift)
        )

    def sketch(self, obs: np.ndarray) -> list[Shape]:
        pusher, goal, hazard = obs[4:].reshape(3, 2)
        return [
            Shape("goal", [[0, 0]], GOAL),
            Shape("robot", [pusher - goal], PUSHER),
            Shape("robot", [-goal], PUCK),
            Shape("obstacle", [hazard - goal], HAZARD),
        ]

    def trace(self, obs: np.ndarray) -> np.ndarray:
        return -obs[:, 6:8]
