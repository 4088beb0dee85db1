"""A `Task` joined to a physics back end."""

from collections.abc import Sequence
from pathlib import Path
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
from wmplan.envs.mujoco import changes
from wmplan.envs.mujoco.changes import NO_CHANGE, Change
from wmplan.envs.mujoco.physics import CPhysics, MjxPhysics
from wmplan.envs.task import Sim, Task
from wmplan.envs.user_code import calling_env


class TaskFile(msgspec.Struct, forbid_unknown_fields=True):
    """The contents of task.toml."""

    actions: Count
    substeps: Count  # physics steps in one env step
    max_steps: Count
    tolerance: float = 0.25
    description: str = ""
    format: Literal[1] = 1


class State(NamedTuple):
    sim: Sim
    time: Any  # env steps so far


class UnsupportedByMjx(InputError):
    """The scene uses a feature that only C MuJoCo has."""

    def __init__(self, folder: Path, error: Exception) -> None:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        self.reason = f"MJX does not support the scene in {folder.name}/ ({type(error).__name__}: {cause})."
        super().__init__(f"{self.reason} Use C MuJoCo: --set env.backend=c")


def _mjx_physics(folder: Path, model: mujoco.MjModel, substeps: int) -> MjxPhysics:
    """MJX rejects some features when it loads the model, and others only when a step is traced."""
    try:
        physics = MjxPhysics(model, substeps)
        if not folder.is_relative_to(catalog.ROOT / "envs"):  # tracing is slow; built-in tasks are tested
            sim = Sim(jnp.zeros(model.nq), jnp.zeros(model.nv), jnp.zeros((model.nmocap, 3)))
            jax.eval_shape(physics.advance, sim, jnp.zeros(model.nu))
    except Exception as error:  # not every missing feature raises NotImplementedError
        raise UnsupportedByMjx(folder, error) from None
    return physics


class TaskEnv:
    """Ends on reaching the goal or at the time limit. A collision is counted and ends nothing."""

    def __init__(
        self, task: Task, backend: str, max_steps: int = 0, change: Change = NO_CHANGE, clearance: bool = True
    ) -> None:
        try:
            settings = msgspec.convert(catalog.read_toml(task.folder / "task.toml"), TaskFile, strict=False)
            model = mujoco.MjModel.from_xml_path(str(task.folder / "scene.xml"))
        except (msgspec.ValidationError, ValueError) as error:
            raise InputError(f"Cannot load the task in {task.folder}: {error}") from None
        if model.na:
            raise InputError(f"The scene in {task.folder} has stateful actuators, which are not supported.")
        changes.apply(model, change, task.grips)
        self.task = task
        self.backend = backend
        self.model = model
        self.change = change
        # Clearance is not measured when obstacles can be passed through.
        self._has_clearance = clearance and not change.non_solid
        substeps = settings.substeps
        self.step_seconds = substeps * model.opt.timestep
        self._physics = (
            _mjx_physics(task.folder, model, substeps) if backend == "mjx" else CPhysics(model, substeps)
        )
        self._sensors_by_kind = {
            kind: model.sensor_adr[ids] for kind, ids in changes.contact_sensors(model).items()
        }
        with calling_env("the task's start or observe"):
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

    @property
    def is_invertible(self) -> bool:
        """Whether the task can recover a state from an observation."""
        return jax.eval_shape(self.task.state, jnp.zeros(self.spec.obs_size)) is not None

    def start(self, key: Array) -> Sim:
        sim = jax.tree.map(lambda x: jnp.asarray(x, jnp.float32), self.task.start(key))
        return sim if self.change.layout == 1 else self.task.scaled(sim, self.change.layout)

    @calling_env("the task's reset")
    def reset(self, key: Array) -> tuple[State, Step]:
        sim = self.start(key)
        no = jnp.array(False)
        zero = jnp.zeros(())
        contacts = jnp.zeros(len(self._sensors_by_kind))
        success = self._success(no)
        step = Step(self.task.observe(sim), zero, zero, success, self._clearance(sim), contacts, no, no, no)
        return State(sim, jnp.zeros((), jnp.int32)), step

    @calling_env("the task's step")
    def step(self, state: State, action: Float[Array, " a"]) -> tuple[State, Step]:
        task = self.task
        before = state.sim
        moved = self._physics.advance(before, task.control(before, action))
        # The state after a divergence is meaningless, so the episode ends in the previous state.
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
            success=self._success(reached),
            clearance=self._clearance(sim),
            contacts=contacts.astype(jnp.float32),
            terminated=reached,
            truncated=state.time + 1 >= self.spec.max_steps,
            diverged=moved.diverged,
        )

    def _success(self, reached: Array) -> Array:
        return reached.astype(jnp.float32) if self.task.has_goal else jnp.float32(jnp.nan)

    def _clearance(self, sim: Sim) -> Array:
        return self.task.clearance(sim) if self._has_clearance else jnp.float32(jnp.nan)


class TaskVectorEnv:
    """A `TaskEnv` as `HostEnvs`."""

    def __init__(self, env: TaskEnv, size: int) -> None:
        self.spec = env.spec
        self.size = size
        # Around C MuJoCo, a task's rules run on the CPU too, or each step would cross to the GPU and back.
        self._device = jax.devices("cpu")[0] if env.backend == "c" else None
        self._env = env
        with jax.default_device(self._device):
            state, _ = env.compiled_reset(np.uint32(0))
        self._states = jax.tree.map(lambda x: np.repeat(np.asarray(x)[None], size, 0), state)

    def reset(self, slot: int, seed: int) -> Step:
        with jax.default_device(self._device):
            state, step = jax.device_get(self._env.compiled_reset(np.uint32(seed)))
        jax.tree.map(lambda stored, new: stored.__setitem__(slot, new), self._states, state)
        return step

    def step(self, slots: Sequence[int], actions: np.ndarray) -> list[Step]:
        slots = list(slots)
        padded = np.zeros((self.size, self.spec.actions.size), np.float32)
        padded[slots] = actions
        with jax.default_device(self._device):
            states, steps = jax.device_get(self._env.compiled_steps(self._states, padded))
        jax.tree.map(lambda stored, new: stored.__setitem__(slots, new[slots]), self._states, states)
        return [Step(*(np.array(column[slot]) for column in steps)) for slot in slots]

    def state(self, slot: int) -> Any:
        return jax.tree.map(lambda stored: stored[slot].copy(), self._states)

    def close(self) -> None:
        pass
