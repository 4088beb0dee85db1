"""Simulates a MuJoCo task from chosen states under chosen actions, and observes the result.

It always uses C MuJoCo, so that the scenes of a seed are the same on every kind of device.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float

from wmplan.core import seeds
from wmplan.core.chunks import in_chunks
from wmplan.core.trees import tree_index
from wmplan.envs.mujoco.task_env import State, TaskEnv
from wmplan.envs.pixels import Renderer
from wmplan.envs.task import Sim

_CHUNK = 256


class Trajectories(NamedTuple):
    """Row 0 is the start. The simulation goes on after the goal is reached."""

    sims: Sim  # [n rows ...]
    actions: Float[np.ndarray, "n rows a"]  # the action that led to each row
    contacts: Bool[np.ndarray, "n rows kinds"]
    reached: Bool[np.ndarray, "n rows"]
    diverged: Bool[np.ndarray, "n rows"]

    @property
    def collided(self) -> Any:
        """[n rows] Whether there was a contact of any kind."""
        return self.contacts.any(-1)

    @property
    def first_collision(self) -> Bool[np.ndarray, "n rows"]:
        return self.collided & (self.collided.cumsum(1) == 1)

    @property
    def ended(self) -> Bool[np.ndarray, "n rows"]:
        """Whether a real episode would have ended by each row."""
        return np.logical_or.accumulate(self.reached | self.diverged, 1)


class SceneSimulator:
    def __init__(self, env: TaskEnv, repeat: int, renderer: Renderer | None = None) -> None:
        self.task, self.spec, self.repeat, self._renderer = env.task, env.spec, repeat, renderer
        self.rows = env.spec.max_steps // repeat  # the agent steps of a whole episode
        self._change = env.change
        self._env = cache(lambda change: TaskEnv(env.task, "c", env.spec.max_steps, change))
        self._observe = jax.jit(jax.vmap(env.task.observe))
        self._sample_starts = cache(lambda start: jax.jit(jax.vmap(lambda seed: start(seeds.env_key(seed)))))

    def starts(
        self, rng: np.random.Generator, count: int, start: Callable[[Array], Sim] | None = None
    ) -> Sim:
        """Samples `start`, by default the task's own, with seeds that no training episode has."""
        drawn = seeds.scene_seeds(rng, count)
        sims = in_chunks(self._sample_starts(start or self._env(self._change).start), drawn, size=_CHUNK)
        return jax.tree.map(lambda x: x.astype(np.float32), sims)

    def random_actions(
        self, rng: np.random.Generator, count: int, steps: int
    ) -> Float[np.ndarray, "n steps a"]:
        """Uniform actions, each held for five steps on average."""
        fresh = rng.uniform(-1, 1, (count, steps, self.spec.actions.size)).astype(np.float32)
        drawn_at = np.maximum.accumulate(np.arange(steps) * (rng.random((count, steps)) < 0.2), 1)
        return np.take_along_axis(fresh, drawn_at[..., None], 1)

    def play(self, sims: Sim, actions: Float[np.ndarray, "n steps a"], **changes: Any) -> Trajectories:
        """`changes` replace fields of the env's `Change`, for this call alone."""
        step = self._env(self._change._replace(**changes)).compiled_steps

        def play_batch(sims: Sim, actions: np.ndarray) -> Trajectories:
            state, rows = State(sims, np.zeros(len(actions), np.int32)), []
            for action in actions.swapaxes(0, 1):
                state, total = jax.device_get(step(state, action))
                for _ in range(self.repeat - 1):
                    state, later = jax.device_get(step(state, action))
                    total = total.then(later)._replace(diverged=total.diverged | later.diverged)
                rows.append(
                    Trajectories(state.sim, action, total.contacts > 0, total.success == 1, total.diverged)
                )
            first = jax.tree.map(np.zeros_like, rows[0])._replace(sims=sims)
            return jax.tree.map(lambda *x: np.stack(x, 1), first, *rows)

        return in_chunks(play_batch, sims, actions, size=_CHUNK)

    def state_observations(self, sims: Sim) -> Float[np.ndarray, "*n o"]:
        """The task's state observation, for any leading axes."""
        leading = sims.qpos.shape[:-1]
        flat = jax.tree.map(lambda x: x.reshape(np.prod(leading), *x.shape[len(leading) :]), sims)
        return in_chunks(self._observe, flat, size=_CHUNK).reshape(*leading, -1)

    def observations(self, sims: Sim) -> np.ndarray:
        """What the agent would observe, as states or images. A repeated pose is rendered only once."""
        if not self._renderer:
            return self.state_observations(sims)
        leading = sims.qpos.shape[:-1]
        poses = np.concatenate([x.reshape(np.prod(leading), -1) for x in (sims.qpos, sims.mocap)], -1)
        _, distinct, inverse = np.unique(poses, return_index=True, return_inverse=True, axis=0)
        frames = [self._renderer.frame(tree_index(sims, *np.unravel_index(i, leading))) for i in distinct]
        return np.stack(frames)[inverse].reshape(*leading, -1)

    def close(self) -> None:
        if self._renderer:
            self._renderer.close()
