"""A round robot must reach a goal past three pillars."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from wmplan import catalog
from wmplan.envs.task import Shape, Sim, Task, Template
from wmplan.envs.tasks.geometry import length, on_floor, rotate, uniform

ROBOT, PILLAR, GOAL = 0.1, 0.25, 0.2  # radii in metres, as in scene.xml

# Puzzles in the usual layouts: bounds on the distance to the goal, the sideways offset and the velocity.
_MIDWAY = {
    "at rest": ([1.2, -0.5, 0, 0], [2.0, 0.5, 0, 0]),
    "on the move": ([1.4, -0.5, 0.4, -0.8], [2.2, 0.5, 1.2, 0.8]),
    "from the side": ([0.3, 1.0, 0, -0.5], [1.3, 1.5, 0.5, 0.5]),
}
# Puzzles in layouts that training never has: the positions of the goal and the pillars, and the velocity.
_ARRANGED: dict[str, tuple[list[list[float]], list[float]]] = {
    "gate": ([[1.7, 0], [0.9, 0.55], [0.9, -0.55], [2.4, 0]], [0, 0]),
    "wall behind": ([[1.4, 0], [2.0, 0.6], [2.0, 0], [2.0, -0.6]], [0.3, 0.5]),
    "swerve": ([[1.8, 0], [0.9, -0.15], [-0.6, -0.8], [1.8, -0.9]], [0, 1.2]),
}


def _arranged(layout: list[list[float]], velocity: list[float], key: Array) -> Sim:
    jitter_key, heading_key = jax.random.split(key)
    heading = uniform(heading_key, [-np.pi], [np.pi])[0]
    points = jnp.array(layout) + jax.random.uniform(jitter_key, (4, 2), minval=-0.15, maxval=0.15)
    return Sim(jnp.zeros(2), rotate(jnp.array(velocity, float), heading), on_floor(rotate(points, heading)))


class Pillars(Task):
    """Observes its velocity, then the goal and each pillar relative to itself. Mocap 0 is the goal."""

    folder = catalog.ROOT / "envs" / "pillars"
    obstacles = (1, 2, 3)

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

    def puzzles(self) -> list[Template]:
        familiar = [Template(partial(self._midway, *each), True) for each in _MIDWAY.values()]
        return familiar + [Template(partial(_arranged, *each), False) for each in _ARRANGED.values()]

    def _midway(self, low: list[float], high: list[float], key: Array) -> Sim:
        layout_key, robot_key = jax.random.split(key)
        sim, (short, aside, *velocity) = self.start(layout_key), uniform(robot_key, low, high)
        goal = sim.mocap[0, :2]
        offset, velocity = rotate(jnp.array([[-short, aside], velocity]), jnp.arctan2(goal[1], goal[0]))
        return sim._replace(qpos=goal + offset, qvel=velocity)

    def state(self, obs: Array) -> Sim:
        return Sim(jnp.zeros(2), obs[:2], on_floor(obs[2:].reshape(-1, 2)))

    def sketch(self, obs: np.ndarray) -> list[Shape]:
        goal, *pillars = obs[2:].reshape(-1, 2)
        return [
            Shape("goal", [[0, 0]], GOAL),
            Shape("robot", [-goal], ROBOT),
            *(Shape("obstacle", [pillar - goal], PILLAR) for pillar in pillars),
        ]

    def trace(self, obs: np.ndarray) -> np.ndarray:
        return -obs[:, 2:4]
