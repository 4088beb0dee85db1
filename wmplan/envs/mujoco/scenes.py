"""Plays a MuJoCo task from chosen states under chosen actions, and films the result.

It always uses C MuJoCo, so that the scenes of a seed are the same on every kind of device.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float

from wmplan.core import seeds
from wmplan.core.chunks import in_chunks
from wmplan.core.episode import Step
from wmplan.envs.mujoco.task_env import State, TaskEnv
from wmplan.envs.pixels import Renderer
from wmplan.envs.task import Sim

_CHUNK = 256


def pick(tree: Any, *index: Any) -> Any:
    return jax.tree.map(lambda x: x[index], tree)


def joined(trees: Sequence[Any], axis: int = 0) -> Any:
    return jax.tree.map(lambda *x: np.concatenate(x, axis), *trees)


class Trajectories(NamedTuple):
    """Row 0 is the start. Nothing ends a take, not even the goal."""

    sims: Sim  # [n rows ...]
    actions: Float[np.ndarray, "n rows a"]  # that led to each row
    contacts: Bool[np.ndarray, "n rows kinds"]
    reached: Bool[np.ndarray, "n rows"]
    diverged: Bool[np.ndarray, "n rows"]

    @property
    def touched(self) -> Any:
        """[n rows]"""
        return self.contacts.any(-1)

    @property
    def over(self) -> Bool[np.ndarray, "n rows"]:
        """Whether a real episode would have ended by each row."""
        return np.logical_or.accumulate(self.reached | self.diverged, 1)


class SceneSimulator:
    def __init__(self, env: TaskEnv, repeat: int, renderer: Renderer | None = None) -> None:
        self.task, self.spec, self.repeat, self._renderer = env.task, env.spec, repeat, renderer
        self.rows = env.spec.max_steps // repeat  # the agent steps of a whole episode
        self._change = env.change
        self._env = cache(lambda change: TaskEnv(env.task, "c", env.spec.max_steps, change))
        self._observe = jax.jit(jax.vmap(env.task.observe))
        self._draw = cache(lambda start: jax.jit(jax.vmap(lambda seed: start(seeds.env_key(seed)))))

    def starts(
        self, rng: np.random.Generator, count: int, start: Callable[[Array], Sim] | None = None
    ) -> Sim:
        """By default the task's own, from seeds that no training episode has."""
        drawn = seeds.scene_seeds(rng, count)
        sims = in_chunks(self._draw(start or self._env(self._change).start), drawn, size=_CHUNK)
        return jax.tree.map(lambda x: x.astype(np.float32), sims)

    def wander(self, rng: np.random.Generator, count: int, steps: int) -> Float[np.ndarray, "n steps a"]:
        """Uniform actions, each held for five steps on average."""
        fresh = rng.uniform(-1, 1, (count, steps, self.spec.actions.size)).astype(np.float32)
        drawn_at = np.maximum.accumulate(np.arange(steps) * (rng.random((count, steps)) < 0.2), 1)
        return np.take_along_axis(fresh, drawn_at[..., None], 1)

    def play(self, sims: Sim, actions: Float[np.ndarray, "n steps a"], **changes: Any) -> Trajectories:
        """`changes` are fields of `Change`."""
        step = self._env(self._change._replace(**changes)).compiled_steps

        def some(sims: Sim, actions: np.ndarray) -> Trajectories:
            state, rows = State(sims, np.zeros(len(actions), np.int32)), []
            for action in actions.swapaxes(0, 1):
                arrived: Step | None = None
                for _ in range(self.repeat):
                    state, later = jax.device_get(step(state, action))
                    diverged = later.diverged | (arrived.diverged if arrived else False)
                    arrived = (arrived.then(later) if arrived else later)._replace(diverged=diverged)
                assert arrived
                rows.append(
                    Trajectories(state.sim, action, arrived.contacts > 0, arrived.success == 1, diverged)
                )
            first = jax.tree.map(np.zeros_like, rows[0])._replace(sims=sims)
            return jax.tree.map(lambda *x: np.stack(x, 1), first, *rows)

        return in_chunks(some, sims, actions, size=_CHUNK)

    def states(self, sims: Sim) -> Float[np.ndarray, "*n o"]:
        """The task's state observation, for any leading axes."""
        leading = sims.qpos.shape[:-1]
        flat = jax.tree.map(lambda x: x.reshape(np.prod(leading), *x.shape[len(leading) :]), sims)
        return in_chunks(self._observe, flat, size=_CHUNK).reshape(*leading, -1)

    def film(self, sims: Sim) -> np.ndarray:
        """What the agent would observe: states, or images. A state that comes twice is drawn once."""
        if not self._renderer:
            return self.states(sims)
        leading = sims.qpos.shape[:-1]
        poses = np.concatenate([x.reshape(np.prod(leading), -1) for x in (sims.qpos, sims.mocap)], -1)
        _, firsts, places = np.unique(poses, return_index=True, return_inverse=True, axis=0)
        frames = [self._renderer.frame(pick(sims, *np.unravel_index(i, leading))) for i in firsts]
        return np.stack(frames)[places].reshape(*leading, -1)

    def close(self) -> None:
        if self._renderer:
            self._renderer.close()
