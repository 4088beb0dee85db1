from pathlib import Path

import jax
import jax.numpy as jnp

from wmplan.envs.task import Sim, Task


class Park(Task):
    """Stop a cart in front of a wall without touching it."""

    folder = Path(__file__).parent / "park"

    def start(self, key):
        x = jax.random.uniform(key, (1,), minval=-2, maxval=-1)
        return Sim(qpos=x, qvel=jnp.zeros(1), mocap=jnp.zeros((0, 3)))

    def observe(self, sim):
        return jnp.concatenate([sim.qpos, sim.qvel])

    def progress(self, sim):
        return -jnp.abs(sim.qpos[0])

    def reached(self, sim):
        return (jnp.abs(sim.qpos[0]) < 0.15) & (jnp.abs(sim.qvel[0]) < 0.3)
