"""A scene without actions: a ball bounces along the floor, passes behind a screen and meets a wall."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from wmplan import catalog
from wmplan.envs.task import Sim, Task
from wmplan.envs.tasks.geometry import uniform

# In metres and seconds, as in scene.xml and task.toml.
RADII, SCREEN_HALF_WIDTH, ENV_STEP = np.array([0.12, 0.15, 0.2], np.float32), 0.4, 0.06
SPEEDS = 1.4, 2.8  # along the floor
PARKED = np.array([-50, 1], np.float32)
# Some training scenes have no ball. Otherwise a vanished ball would surprise merely by being unfamiliar.
_EMPTY_SHARE = 0.1


def in_play(sim: Sim) -> tuple[Float[Array, "*n 2"], Float[Array, "*n 2"], Float[Array, "*n"]]:
    """The ball's position, velocity and radius; all zero in an empty scene."""
    chosen = sim.extra[..., None]
    position, velocity = ((chosen * x.reshape(*x.shape[:-1], 3, 2)).sum(-2) for x in (sim.qpos, sim.qvel))
    return position, velocity, (sim.extra * RADII).sum(-1)


def is_visible(sim: Sim) -> Array:
    """Whether any part of the ball is in sight."""
    position, _, radius = in_play(sim)
    return (radius > 0) & (abs(position[..., 0] - sim.mocap[..., 1, 0]) + radius > SCREEN_HALF_WIDTH)


def with_ball(sim: Sim, which: Array, position: Array, velocity: Array) -> Sim:
    """`which` is one-hot over the three balls, or zero for none."""
    chosen = which[..., None]
    qpos, qvel = chosen * position[..., None, :] + (1 - chosen) * PARKED, chosen * velocity[..., None, :]
    return Sim(qpos.reshape(*which.shape[:-1], 6), qvel.reshape(*which.shape[:-1], 6), sim.mocap, which)


class Ball(Task):
    """Observes whether the ball is in sight and, while it is, its position, velocity and radius.

    Then the wall and the screen. Mocap 0 is the wall, mocap 1 the screen, and `extra` the ball in play.
    """

    folder = catalog.ROOT / "envs" / "ball"
    has_goal = False
    obstacles, movable_axes = (0,), (1, 0, 0)

    def start(self, key: Array) -> Sim:
        low, high = [-2.1, 0.5, SPEEDS[0], -1.5, 1.2, -0.4, 0, 0], [-1.7, 1.4, SPEEDS[1], 1.5, 1.7, 0.1, 3, 1]
        x, z, speed, rise, wall, screen, size, coin = uniform(key, low, high)
        which = jax.nn.one_hot(size.astype(int), 3) * (coin > _EMPTY_SHARE)
        scene = Sim(jnp.zeros(6), jnp.zeros(6), jnp.array([[wall, 0, 0], [screen, 0, 0]]))
        return with_ball(scene, which, jnp.array([x, z]), jnp.array([speed, rise]))

    def control(self, sim: Sim, action: Array) -> Array:
        return action[:0]

    def observe(self, sim: Sim) -> Array:
        position, velocity, radius = in_play(sim)
        ball = jnp.concatenate([jnp.ones(1), position, velocity, radius[None]])
        return jnp.concatenate([is_visible(sim) * ball, sim.mocap[:, 0]])

    def progress(self, sim: Sim) -> Array:
        return jnp.zeros(())

    def reached(self, sim: Sim) -> Array:
        return jnp.array(False)
