"""A two-link arm must fold to get its tip around a post."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from wmplan import catalog
from wmplan.envs.task import Shape, Sim, Task
from wmplan.envs.tasks.geometry import direction, length, on_floor, to_segment, uniform

LINK = 0.5  # length in metres, as in scene.xml
ARM, POST, TARGET = 0.03, 0.07, 0.07  # radii


def _joints(angles: Array) -> Array:
    """Shoulder, elbow and tip, as [3 2]."""
    return jnp.cumsum(jnp.concatenate([jnp.zeros((1, 2)), LINK * direction(jnp.cumsum(angles))]), 0)


class Reach(Task):
    """Observes its joint angles and speeds, its tip, the target from the tip, and the post.

    Mocap 0 is the target and mocap 1 the post. The tip starts on one side of it, either one.
    """

    folder = catalog.ROOT / "envs" / "reach"
    obstacles = (1,)

    def start(self, key: Array) -> Sim:
        low, high = [-1, -0.5, 0.67, 0.45, 0.4, 0.4, 0.85], [1, 0.5, 0.77, 0.7, 0.8, 0.65, 0.95]
        coin, bearing, post, before, elbow, after, target = uniform(key, low, high)
        side = jnp.where(coin < 0, -1, 1)
        layout = jnp.stack([target * direction(bearing + side * after), post * direction(bearing)])
        return Sim(jnp.array([bearing - side * before - elbow / 2, elbow]), jnp.zeros(2), on_floor(layout))

    def observe(self, sim: Sim) -> Array:
        tip = _joints(sim.qpos)[2]
        return jnp.concatenate([sim.qpos, sim.qvel, tip, sim.mocap[0, :2] - tip, sim.mocap[1, :2]])

    def progress(self, sim: Sim) -> Array:
        return -length(sim.mocap[0, :2] - _joints(sim.qpos)[2])

    def reached(self, sim: Sim) -> Array:
        return -self.progress(sim) < TARGET

    def clearance(self, sim: Sim) -> Array:
        joints = _joints(sim.qpos)
        return to_segment(sim.mocap[1, :2], joints[:2], joints[1:]).min() - ARM - POST

    def state(self, obs: Array) -> Sim:
        return Sim(obs[:2], obs[2:4], on_floor(jnp.stack([_joints(obs[:2])[2] + obs[6:8], obs[8:]])))

    def sketch(self, obs: np.ndarray) -> list[Shape]:
        return [
            Shape("goal", [obs[4:6] + obs[6:8]], TARGET),
            Shape("robot", _joints(jnp.array(obs[:2])), ARM),
            Shape("obstacle", [obs[8:10]], POST),
        ]

    def trace(self, obs: np.ndarray) -> np.ndarray:
        return obs[:, 4:6]
