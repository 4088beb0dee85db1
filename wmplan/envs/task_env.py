"""A `Task` joined to a physics back end."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import msgspec
import mujoco
import numpy as np
from jaxtyping import Array, Float

from wmplan import catalog
from wmplan.core import seeds
from wmplan.core.episode import Step
from wmplan.core.errors import InputError
from wmplan.core.options import Count
from wmplan.core.spec import Actions, Field, Spec
from wmplan.envs.physics import CPhysics, MjxPhysics, Physics
from wmplan.envs.task import Sim, Task


class TaskFile(msgspec.Struct, forbid_unknown_fields=True):
    """task.toml."""

    actions: Count
    substeps: Count  # physics steps in one env step
    max_steps: Count
    tolerance: float = 0.25
    description: str = ""
    format: Literal[1] = 1


class State(NamedTuple):
    sim: Sim
    time: Array  # env steps so far


class TaskEnv:
    """Ends on reaching the goal or at the time limit. A collision is counted and ends nothing."""

    def __init__(self, task: Task, backend: str, max_steps: int = 0) -> None:
        try:
            settings = msgspec.convert(catalog.read_toml(task.folder / "task.toml"), TaskFile, strict=False)
            model = mujoco.MjModel.from_xml_path(str(task.folder / "scene.xml"))
        except (msgspec.ValidationError, ValueError) as error:
            raise InputError(f"Cannot load the task in {task.folder}: {error}") from None
        if model.na:
            raise InputError(f"The scene in {task.folder} has stateful actuators, which are not supported.")
        self.task, self.backend, self.model = task, backend, model
        self._physics: Physics = (MjxPhysics if backend == "mjx" else CPhysics)(model, settings.substeps)
        self._sensors_by_kind = _contact_sensors(model)
        obs = jax.eval_shape(lambda key: task.observe(task.start(key)), jax.random.key(0))
        ones = (1.0,) * settings.actions
        self.spec = Spec(
            fields=(Field((), obs.size),),
            actions=Actions(len(ones), low=tuple(-x for x in ones), high=ones, shape=(len(ones),)),
            max_steps=max_steps or settings.max_steps,
            tolerance=settings.tolerance,
            collision_kinds=tuple(self._sensors_by_kind),
        )
        self.compiled_reset = jax.jit(lambda seed: self.reset(seeds.env_key(seed)))
        self.compiled_steps = jax.jit(jax.vmap(self.step))

    def reset(self, key: Array) -> tuple[State, Step]:
        sim = jax.tree.map(lambda x: jnp.asarray(x, jnp.float32), self.task.start(key))
        no, zero = jnp.array(False), jnp.zeros(())
        contacts = jnp.zeros(len(self._sensors_by_kind))
        step = Step(self.task.observe(sim), zero, zero, zero, self.task.clearance(sim), contacts, no, no, no)
        return State(sim, jnp.zeros((), jnp.int32)), step

    def step(self, state: State, action: Float[Array, " a"]) -> tuple[State, Step]:
        task, before = self.task, state.sim
        moved = self._physics.advance(before, task.control(before, action))
        # After a divergence the numbers mean nothing, so the episode ends where it last was.
        sim = before._replace(
            qpos=jnp.where(moved.diverged, before.qpos, moved.qpos),
            qvel=jnp.where(moved.diverged, before.qvel, moved.qvel),
        )
        touching = [(moved.sensors[slots] > 0).any() for slots in self._sensors_by_kind.values()]
        contacts = jnp.array(touching, bool) & ~moved.diverged
        reached = task.reached(sim)
        return State(sim, state.time + 1), Step(
            obs=task.observe(sim),
            reward=task.progress(sim) - task.progress(before) + reached,
            cost=contacts.any().astype(jnp.float32),
            success=reached.astype(jnp.float32),
            clearance=task.clearance(sim),
            contacts=contacts.astype(jnp.float32),
            terminated=reached,
            truncated=state.time + 1 >= self.spec.max_steps,
            diverged=moved.diverged,
        )


def _contact_sensors(model: mujoco.MjModel) -> dict[str, np.ndarray]:
    """Positions in sensordata, by collision kind."""
    slots: dict[str, list[int]] = {}
    for i in np.flatnonzero(model.sensor_type == int(mujoco.mjtSensor.mjSENS_CONTACT)):
        kind = model.sensor(i).name.partition(".")[0] or "contact"
        slots.setdefault(kind, []).append(model.sensor_adr[i])
    return {kind: np.array(addresses) for kind, addresses in slots.items()}


class TaskLanes:
    """A `TaskEnv` as `HostEnvs`."""

    def __init__(self, env: TaskEnv, size: int) -> None:
        self.spec, self.size = env.spec, size
        self._reset, self._step = env.compiled_reset, env.compiled_steps
        state, _ = self._reset(np.uint32(0))
        self._states = jax.tree.map(lambda x: np.repeat(np.asarray(x)[None], size, 0), state)

    def reset(self, lane: int, seed: int) -> Step:
        state, step = jax.device_get(self._reset(np.uint32(seed)))
        jax.tree.map(lambda stored, new: stored.__setitem__(lane, new), self._states, state)
        return step

    def step(self, lanes: Sequence[int], actions: np.ndarray) -> list[Step]:
        lanes = list(lanes)
        padded = np.zeros((self.size, self.spec.actions.size), np.float32)
        padded[lanes] = actions
        states, steps = jax.device_get(self._step(self._states, padded))
        jax.tree.map(lambda stored, new: stored.__setitem__(lanes, new[lanes]), self._states, states)
        return [Step(*(np.array(column[lane]) for column in steps)) for lane in lanes]

    def state(self, lane: int) -> Any:
        return jax.tree.map(lambda stored: stored[lane].copy(), self._states)

    def close(self) -> None:
        pass
