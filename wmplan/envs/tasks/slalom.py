"""A round robot must weave past four pairs of pillars, between two walls."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from wmplan import catalog
from wmplan.envs.task import Shape, Sim, Task
from wmplan.envs.tasks.geometry import length, on_floor, uniform

ROBOT, PILLAR, GOAL = 0.1, 0.25, 0.2  # radii in metres, as in scene.xml
WALL = 1.05  # the course's half-width
ROWS, FINISH = (1.0, 2.3, 3.6, 4.9), 5.9  # metres along the course
# Pillars may overlap a wall, so that following the wall is blocked as often as any other path.
_OUTERMOST = WALL + PILLAR
# These leave the robot's centre a gap of 0.4 m between two pillars, and of 0.3 m between two rows.
_APART, _JITTER = (1.1, 1.5), 0.15


class Slalom(Task):
    """Observes its velocity, the goal and each pillar relative to itself, then its offset from the middle.

    Mocap 0 is the goal.
    """

    folder = catalog.ROOT / "envs" / "slalom"
    obstacles = tuple(range(1, 1 + 2 * len(ROWS)))

    def start(self, key: Array) -> Sim:
        keys, rows = jax.random.split(key, 4), len(ROWS)
        start, goal = uniform(keys[0], [-0.5, -0.5], [0.5, 0.5])
        apart = jax.random.uniform(keys[1], (rows,), minval=_APART[0], maxval=_APART[1])
        right = jax.random.uniform(keys[2], (rows,), minval=-_OUTERMOST, maxval=_OUTERMOST - apart)
        jitter = jax.random.uniform(keys[3], (2 * rows,), minval=-_JITTER, maxval=_JITTER)
        pillars = jnp.stack([np.repeat(ROWS, 2) + jitter, jnp.stack([right, right + apart], -1).ravel()], -1)
        layout = jnp.concatenate([jnp.array([[FINISH, goal]]), pillars])
        return Sim(jnp.array([0, start]), jnp.zeros(2), on_floor(layout))

    def observe(self, sim: Sim) -> Array:
        return jnp.concatenate([sim.qvel, (sim.mocap[:, :2] - sim.qpos).ravel(), sim.qpos[1:]])

    def progress(self, sim: Sim) -> Array:
        return -length(sim.mocap[0, :2] - sim.qpos)

    def reached(self, sim: Sim) -> Array:
        return -self.progress(sim) < GOAL

    def clearance(self, sim: Sim) -> Array:
        to_pillars = length(sim.mocap[1:, :2] - sim.qpos).min() - PILLAR
        return jnp.minimum(to_pillars, WALL - jnp.abs(sim.qpos[1])) - ROBOT

    def state(self, obs: Array) -> Sim:
        position = jnp.array([0, obs[-1]])  # the course is the same all along, so x is arbitrary
        return Sim(position, obs[:2], on_floor(obs[2:-1].reshape(-1, 2) + position))

    def sketch(self, obs: np.ndarray) -> list[Shape]:
        robot = self.trace(obs[None])[0]
        goal, *pillars = obs[2:-1].reshape(-1, 2) + robot
        return [
            Shape("goal", [goal], GOAL),
            Shape("robot", [robot], ROBOT),
            *(Shape("obstacle", [pillar], PILLAR) for pillar in pillars),
            *(Shape("obstacle", [[-0.3, y], [FINISH + 0.3, y]], 0.03) for y in (-WALL - 0.03, WALL + 0.03)),
        ]

    def trace(self, obs: np.ndarray) -> np.ndarray:
        return np.stack([FINISH - obs[:, 2], obs[:, -1]], -1)
