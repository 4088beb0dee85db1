"""Two ways to advance a `Sim` by one env step, behind one traceable signature."""

import math
from contextlib import redirect_stdout
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jaxtyping import Array, Bool, Float
from mujoco.batch import Batch

from wmplan.core import hardware
from wmplan.envs.task import Sim

DIVERGENCE_WARNINGS = "mjWARN_BADQPOS", "mjWARN_BADQVEL", "mjWARN_BADQACC"
_BAD_STATE = [int(getattr(mujoco.mjtWarning, name)) for name in DIVERGENCE_WARNINGS]


class Advanced(NamedTuple):
    qpos: Float[Array, " nq"]
    qvel: Float[Array, " nv"]
    sensors: Float[Array, " nsensordata"]  # the largest reading over the substeps
    diverged: Bool[Array, ""]


def has_diverged(warning_counts: np.ndarray) -> Any:
    """MuJoCo raises nothing on divergence: it resets the simulation and counts a warning."""
    return warning_counts[..., _BAD_STATE].any(-1)


def keep_warnings_out_of_files() -> None:
    """By default MuJoCo appends to MUJOCO_LOG.TXT in the working folder. Our reports count divergences."""
    config = mujoco.MjLogConfig.get()
    config.logto_file = config.logto_console = False
    config.set()


class CPhysics:
    """C MuJoCo, called from inside a compiled program. Under `vmap` it is one batched call."""

    def __init__(self, model: mujoco.MjModel, substeps: int) -> None:
        self._model = model
        self._substeps = substeps
        self._idle: dict[int, list[Batch]] = {}  # by batch size; a Batch serves one thread at a time
        shapes = [jax.ShapeDtypeStruct((n,), jnp.float32) for n in (model.nq, model.nv, model.nsensordata)]
        self._result = Advanced(*shapes, jax.ShapeDtypeStruct((), jnp.bool_))  # type: ignore[arg-type,call-arg]

    def advance(self, sim: Sim, ctrl: Array) -> Advanced:
        inputs = sim.qpos, sim.qvel, sim.mocap, ctrl
        # `buffer_callback` avoids copies, but NumPy can read its buffers on a CPU only.
        if hardware.on_accelerator():
            return jax.pure_callback(self._simulate, self._result, *inputs, vmap_method="broadcast_all")
        return buffer_callback(self._simulate_into, self._result, vmap_method="broadcast_all")(*inputs)

    def _simulate_into(self, _context: Any, out: Any, *inputs: Any) -> None:
        for target, value in zip(out, self._simulate(*inputs), strict=True):
            np.asarray(target)[...] = value

    def _simulate(self, *inputs: Any) -> Advanced:
        """Runs on the host. The inputs have any leading axes, and the result has the same."""
        leading = inputs[0].shape[:-1]
        count = math.prod(leading)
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
        values = batch.qpos, batch.qvel, sensors.max(1), has_diverged(batch.warning[..., 1])
        result = Advanced._make(
            value.astype(like.dtype).reshape(leading + like.shape)  # a copy, since the Batch is used again
            for value, like in zip(values, self._result, strict=True)
        )
        idle.append(batch)
        return result


class MjxPhysics:
    def __init__(self, model: mujoco.MjModel, substeps: int) -> None:
        with redirect_stdout(None):  # it prints that Warp, which is not used here, is missing
            from mujoco import mjx  # slow to import, and unused on a CPU by default

        self._step = mjx.step
        self._substeps = substeps
        self._model = mjx.put_model(model, impl="jax")
        self._blank = mjx.make_data(model, impl="jax")

    def advance(self, sim: Sim, ctrl: Array) -> Advanced:
        def substep(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
            qpos, qvel = state
            data = self._blank.replace(qpos=qpos, qvel=qvel, mocap_pos=sim.mocap, ctrl=ctrl)
            # By default a recent GPU multiplies matrices in TF32, which keeps about three digits.
            with jax.default_matmul_precision("highest"):
                data = self._step(self._model, data)
            # MJX has no warnings, so apply C MuJoCo's rule. NaN fails the comparison too.
            sane = (jnp.abs(jnp.concatenate([qpos, qvel, data.qacc])) <= mujoco.mjMAXVAL).all()
            return (data.qpos, data.qvel), (data.sensordata, ~sane)

        (qpos, qvel), (sensors, bad) = jax.lax.scan(substep, (sim.qpos, sim.qvel), length=self._substeps)
        return Advanced(qpos, qvel, sensors.max(0), bad.any())
