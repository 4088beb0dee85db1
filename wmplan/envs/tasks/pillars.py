"""A round robot must reach a goal past three pillars."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from wmplan import catalog
from wmplan.envs.task import Shape, Sim, Task
from wmplan.envs.tasks.geometry import length, on_floor, rotate, uniform

ROBOT, PILLAR, GOAL = 0.1, 0.25, 0.2  # radii in metres, as in scene.xml


class Pillars(Task):
    """Observes its velocity, then the goal and each pillar relative to itself. Mocap 0 is the goal."""

    folder = catalog.ROOT / "envs" / "pillars"

    def start(self, key: Array) -> Sim:
        keys = jax.random.split(key, 3)
        heading, distance = uniform(keys[0], [-np.pi, 3.2], [np.pi, 3.6])
        along = uniform(keys[1], [0.8, 1.5, 2.2], [1.2, 1.9, 2.6])
        across = uniform(keys[2], [-0.6] * 3, [0.6] * 3)
        layout = jnp.concatenate([jnp.array([[distance, 0]]), jnp.stack([along, across], -1)])
        return Sim(jnp.zeros(2), jnp.zeros(2), on_floor(rotate(layout, heading)))

    def observe(self, sim: Sim) -> Array:
        return jnp.concatenate([sim.qvel, (sim.mocap[:, :2] - sim.qpos).ravel()])

    def progress(self, sim: Sim) -> Array:
        return -length(sim.mocap[0, :2] - sim.qpos)

    def reached(self, sim: Sim) -> Array:
        return -self.progress(sim) < GOAL

    def clearance(self, sim: Sim) -> Array:
        return length(sim.mocap[1:, :2] - sim.qpos).min() - ROBOT - PILLAR

    def sketch(self, obs: np.ndarray) -> list[Shape]:
        goal, *pillars = obs[2:].reshape(-1, 2)
        return [
            Shape("goal", [[0, 0]], GOAL),
            Shape("robot", [-goal], ROBOT),
            *(Shape("obstacle", [pillar - goal], PILLAR) for pillar in pillars),
        ]

    def trace(self, obs: np.ndarray) -> np.ndarray:
        return -obs[:, 2:4]
