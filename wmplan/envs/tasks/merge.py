"""A steered car must leave a ramp that ends, and join moving traffic."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from wmplan import catalog
from wmplan.envs.task import Shape, Sim, Task
from wmplan.envs.tasks.geometry import between_segments, direction, rotate, uniform

# In metres, as in scene.xml. The main lane runs along y = 0.
CAR_RADIUS, CAR_HALF_LENGTH, RAIL_RADIUS = 0.25, 0.35, 0.05
RAMP_Y, FINISH_X = -1.1, 11.0
RAILS = np.array(
    [[[-6, 0.8], [20, 0.8]], [[-6, -1.9], [7, -1.9]], [[7, -1.9], [9.5, -0.8]], [[9.5, -0.8], [20, -0.8]]]
)
MAX_SPEED, MAX_STEER = 3.2, 0.4


def _axis(centre: Array, heading: Array | float) -> Array:
    return centre + jnp.array([[-CAR_HALF_LENGTH], [CAR_HALF_LENGTH]]) * direction(heading)


def _traffic(xs: Array) -> Array:
    return jax.vmap(lambda x: _axis(jnp.array([x, 0]), 0.0))(xs)


class Merge(Task):
    """Actions: target speed and steering angle. qpos: x, y, heading, then each traffic car's x.

    Observes its pose, its velocity in its own frame, its turn rate, and each car's offset and speed.
    """

    folder = catalog.ROOT / "envs" / "merge"
    grips = ("front_tyres", "rear_tyres")

    def start(self, key: Array) -> Sim:
        speed, traffic, beside, behind, ahead = uniform(
            key, [1.5, 1.6, -1.0, 3.0, 3.0], [2.2, 2.2, 1.0, 4.0, 4.0]
        )
        qpos = jnp.array([0, RAMP_Y, 0, beside - behind, beside, beside + ahead])
        qvel = jnp.array([speed, 0, 0, traffic, traffic, traffic])
        return Sim(qpos, qvel, jnp.zeros((0, 3)), extra=traffic[None])

    def control(self, sim: Sim, action: Array) -> Array:
        # A linear tyre model: each axle resists sliding across the way that its wheels point.
        front_slide = rotate(sim.qvel[:2], -sim.qpos[2])[0] * jnp.tan(MAX_STEER * action[1])
        return jnp.concatenate(
            [jnp.array([MAX_SPEED * (action[0] + 1) / 2, front_slide, 0]), sim.extra.repeat(3)]
        )

    def observe(self, sim: Sim) -> Array:
        velocity = rotate(sim.qvel[:2], -sim.qpos[2])
        return jnp.concatenate(
            [sim.qpos[:3], velocity, sim.qvel[2:3], sim.qpos[3:] - sim.qpos[0], sim.qvel[3:]]
        )

    def progress(self, sim: Sim) -> Array:
        return 0.3 * sim.qpos[0] - jnp.abs(sim.qpos[1])

    def reached(self, sim: Sim) -> Array:
        return (sim.qpos[0] > FINISH_X) & (jnp.abs(sim.qpos[1]) < 0.4)

    def clearance(self, sim: Sim) -> Array:
        car = _axis(sim.qpos[:2], sim.qpos[2])
        to_traffic = between_segments(car, _traffic(sim.qpos[3:])).min() - CAR_RADIUS
        return (
            jnp.minimum(to_traffic, between_segments(car, jnp.array(RAILS)).min() - RAIL_RADIUS) - CAR_RADIUS
        )

    def scaled(self, sim: Sim, factor: float) -> Sim:
        return sim._replace(qpos=sim.qpos.at[3:].multiply(factor))  # the gaps in the traffic

    def state(self, obs: Array) -> Sim:
        qpos = jnp.concatenate([obs[:3], obs[0] + obs[6:9]])
        return Sim(
            qpos, jnp.concatenate([rotate(obs[3:5], obs[2]), obs[5:6], obs[9:]]), jnp.zeros((0, 3)), obs[9:10]
        )

    def sketch(self, obs: np.ndarray) -> list[Shape]:
        return [
            Shape("goal", [[FINISH_X, -0.4], [FINISH_X, 0.4]], 0.08),
            Shape("robot", _axis(jnp.array(obs[:2]), obs[2]), CAR_RADIUS),
            *(Shape("obstacle", car, CAR_RADIUS) for car in _traffic(jnp.array(obs[0] + obs[6:9]))),
            *(Shape("obstacle", rail.clip(-5, FINISH_X + 1), RAIL_RADIUS) for rail in RAILS),
        ]
