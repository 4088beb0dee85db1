"""The rules of a MuJoCo task, written once in JAX for both physics back ends."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float


class Sim(NamedTuple):
    """The whole state of a simulation."""

    qpos: Float[Array, " nq"]
    qvel: Float[Array, " nv"]
    mocap: Float[Array, "nmocap 3"]  # positions of the mocap bodies: this episode's layout
    extra: Any = np.zeros(0, np.float32)  # other values that are sampled once for each episode


class Shape(NamedTuple):
    """A disc, or a line with round ends, in the report's picture of a scene."""

    role: str  # "obstacle", "goal" or "robot"
    points: Any  # [n 2]
    radius: float


class Template(NamedTuple):
    start: Callable[[Array], Sim]
    familiar: bool  # whether training has such layouts


class Task(ABC):
    """`folder` holds scene.xml and task.toml. Each contact sensor in the scene is a forbidden contact.

    The part of a sensor's name before the first dot is the kind of collision.
    """

    folder: Path
    has_goal = True  # without one, success is not measured
    obstacles: tuple[int, ...] = ()  # the mocap bodies that questions about causes may move
    movable_axes = (1, 1, 0)  # the axes along which they may be moved
    grips: tuple[str, ...] = ()  # actuators that model friction, and are scaled with it

    @abstractmethod
    def start(self, key: Array) -> Sim: ...

    @abstractmethod
    def observe(self, sim: Sim) -> Float[Array, " o"]: ...

    @abstractmethod
    def progress(self, sim: Sim) -> Float[Array, ""]:
        """Higher is nearer the goal. The reward is its change, plus 1 on arrival."""

    @abstractmethod
    def reached(self, sim: Sim) -> Bool[Array, ""]: ...

    def control(self, sim: Sim, action: Float[Array, " a"]) -> Float[Array, " nu"]:
        return action

    def clearance(self, sim: Sim) -> Float[Array, ""]:
        """Distance to the nearest forbidden contact, or NaN if the task gives none."""
        return jnp.array(jnp.nan)

    def scaled(self, sim: Sim, factor: float) -> Sim:
        """A start whose layout has its distances multiplied, for a shifted evaluation."""
        return sim._replace(mocap=factor * sim.mocap)

    def puzzles(self) -> list[Template]:
        """Kinds of start from which one constant action may reach the goal."""
        return []

    def state(self, obs: Float[Array, " o"]) -> Sim | None:
        """A state with this observation, to score and render imagined rollouts in; None if unknown."""
        return None

    def sketch(self, obs: Float[np.ndarray, " o"]) -> list[Shape]:
        """The scene at one observation, for the report."""
        return []

    def trace(self, obs: Float[np.ndarray, "t o"]) -> Float[np.ndarray, "t 2"]:
        """The path to draw over the sketch."""
        return obs[:, :2]
