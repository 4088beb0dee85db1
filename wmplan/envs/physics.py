"""Two ways to advance a `Sim` by one env step, behind one traceable signature."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jaxtyping import Array, Bool, Float
from mujoco.batch import Batch

from wmplan.envs.task import Sim

_BAD_STATE = [int(getattr(mujoco.mjtWarning, f"mjWARN_BAD{name}")) for name in ("QPOS", "QVEL", "QACC")]


class Advanced(NamedTuple):
    qpos: Float[Array, " nq"]
    qvel: Float[Array, " nv"]
    sensors: Float[Array, " nsensordata"]  # the largest reading over the substeps
    diverged: Bool[Array, ""]


class Physics(Protocol):
    def advance(self, sim: Sim, ctrl: Float[Array, " nu"]) -> Advanced: ...


def has_diverged(warning_counts: np.ndarray) -> Any:
    """MuJoCo raises nothing on divergence: it resets the simulation and counts a warning."""
    return warning_counts[..., _BAD_STATE].any(-1)


def keep_warnings_out_of_files() -> None:
    """By default MuJoCo appends to MUJOCO_LOG.TXT in the working folder. Reports count divergences."""
    config = mujoco.MjLogConfig.get()
    config.logto_file = config.logto_console = False
    config.set()


class CPhysics:
    """C MuJoCo, called from inside a compiled program. Under `vmap` it is one batched call."""

    def __init__(self, model: mujoco.MjModel, substeps: int) -> None:
        self._model, self._substeps = model, substeps
        self._idle: dict[int, list[Batch]] = {}  # by size; a Batch serves one thread at a time
        shapes = [jax.ShapeDtypeStruct((n,), jnp.float32) for n in (model.nq, model.nv, model.nsensordata)]
        result = Advanced(*shapes, jax.ShapeDtypeStruct((), jnp.bool_))  # type: ignore[arg-type,call-arg]
        self._call = buffer_callback(self._on_host, result, vmap_method="broadcast_all")

    def advance(self, sim: Sim, ctrl: Array) -> Advanced:
        return self._call(sim.qpos, sim.qvel, sim.mocap, ctrl)

    def _on_host(self, _context: Any, out: Any, *inputs: Any) -> None:
        count = np.asarray(out.diverged).size
        idle = self._idle.setdefault(count, [])
        try:
            batch = idle.pop()
        except IndexError:
            batch = Batch(self._model, count, nthread=1)  # the drivers spread episodes over the cores
        if batch.warning.any():
            batch.reset(stage=int(mujoco.mjtStage.mjSTAGE_NONE))
        batch.qacc_warmstart[:] = 0  # so that a `Sim` is the whole state
        for name, value in zip(("qpos", "qvel", "mocap_pos", "ctrl"), inputs, strict=True):
            batch.bind(name)[:] = np.asarray(value).reshape(batch.bind(name).shape)
        sensors = batch.rollout(self._substeps, record=("sensordata",))["sensordata"]
        results = batch.qpos, batch.qvel, sensors.max(1), has_diverged(batch.warning[..., 1])
        for target, value in zip(out, results, strict=True):
            np.asarray(target)[...] = value.reshape(target.shape)
        idle.append(batch)


class MjxPhysics:
    def __init__(self, model: mujoco.MjModel, substeps: int) -> None:
        from mujoco import mjx  # slow to import, and unused on a CPU by default

        self._step, self._substeps = mjx.step, substeps
        self._model = mjx.put_model(model, impl="jax")
        self._blank = mjx.make_data(model, impl="jax")

    def advance(self, sim: Sim, ctrl: Array) -> Advanced:
        def substep(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
            qpos, qvel = state
            data = self._blank.replace(qpos=qpos, qvel=qvel, mocap_pos=sim.mocap, ctrl=ctrl)
            data = self._step(self._model, data)
            # MJX has no warnings, so apply C MuJoCo's rule. NaN fails the comparison too.
            sane = (jnp.abs(jnp.concatenate([qpos, qvel, data.qacc])) <= mujoco.mjMAXVAL).all()
            return (data.qpos, data.qvel), (data.sensordata, ~sane)

        (qpos, qvel), (sensors, bad) = jax.lax.scan(substep, (sim.qpos, sim.qvel), length=self._substeps)
        return Advanced(qpos, qvel, sensors.max(0), bad.any())
