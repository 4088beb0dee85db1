"""Changes to a task's physics, for shifted evaluations, impossible clips and misleading training data."""

from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np


class Change(NamedTuple):
    """Each number multiplies the scene's own value."""

    mass: float = 1.0
    friction: float = 1.0
    gravity: float = 1.0
    layout: float = 1.0  # scales the distances in a new episode's layout
    non_solid: tuple[str, ...] = ()  # the kinds of collision whose obstacles can be passed through


NO_CHANGE = Change()


def contact_sensors(model: mujoco.MjModel) -> dict[str, list[int]]:
    """The sensor ids of each collision kind, which is a sensor's name up to its first dot."""
    sensors: dict[str, list[int]] = {}
    for i in np.flatnonzero(model.sensor_type == int(mujoco.mjtSensor.mjSENS_CONTACT)):
        sensors.setdefault(model.sensor(i).name.partition(".")[0] or "contact", []).append(int(i))
    return sensors


def apply(model: mujoco.MjModel, change: Change, grips: Sequence[str]) -> None:
    """Changes `model` in place. `grips` names the actuators that model friction."""
    model.opt.gravity[:] *= change.gravity
    for values in model.dof_damping, model.dof_frictionloss, model.geom_friction:
        values *= change.friction
    for name in grips:
        model.actuator(name).gainprm[:] *= change.friction
        model.actuator(name).biasprm[:] *= change.friction
    if change.mass != 1:
        model.body_mass[:] *= change.mass
        model.body_inertia[:] *= change.mass
        mujoco.mj_setConst(model, mujoco.MjData(model))
    for sensor in (i for kind in change.non_solid for i in contact_sensors(model)[kind]):
        if model.sensor_reftype[sensor] == int(mujoco.mjtObj.mjOBJ_GEOM):  # the obstacle is its geom2
            model.geom_contype[model.sensor_refid[sensor]] = 0
            model.geom_conaffinity[model.sensor_refid[sensor]] = 0
