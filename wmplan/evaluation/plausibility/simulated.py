"""Violations for any MuJoCo task: random driving, simulated again from the event under broken laws."""

from functools import partial

import numpy as np

from wmplan.envs.mujoco.scenes import SceneSimulator, Trajectories, pick
from wmplan.evaluation.plausibility.clips import Clips, Maker, Pairs, around, gather, random_row, spliced

HALF = 5  # agent steps on each side of the event
_TAKES, _LONGEST = 512, 25
# Sizes of a subtle and a gross violation, in typical steps and in typical speeds.
_SIZES = {"qpos": (0.5, 2.0), "qvel": (0.3, 1.2)}
# How far a contact must move the robot from the path through the obstacle, in typical steps.
_SMALLEST_DEFLECTION, _GROSS_DEFLECTION = 0.5, 2.0


def makers(simulator: SceneSimulator) -> dict[str, Maker | str]:
    kinds = simulator.spec.collision_kinds
    by_kind = {f"solidity_{kind}": partial(solidity, simulator, (kind,)) for kind in kinds if len(kinds) > 1}
    return {
        "solidity": partial(solidity, simulator, kinds) if kinds else "the scene has no contact sensor",
        **by_kind,
        "continuity": partial(nudged, simulator, "qpos"),
        "permanence": "nothing is hidden in this task",
        "gravity": "nothing falls freely in this task",
        "inertia": partial(nudged, simulator, "qvel"),
        "shape": "its bodies have one shape, and no observation of another is possible",
    }


def _drive(simulator: SceneSimulator, rng: np.random.Generator) -> Trajectories:
    steps = max(min(simulator.rows, _LONGEST), 1)
    return simulator.play(simulator.starts(rng, _TAKES), simulator.wander(rng, _TAKES, steps))


def _typical_step(trajectories: Trajectories) -> np.ndarray:
    """Of the first two coordinates, which are the robot's."""
    return np.sqrt((np.diff(trajectories.sims.qpos[..., :2], axis=1) ** 2).sum(-1).mean())


def _windows(trajectories: Trajectories, events: np.ndarray) -> Trajectories | None:
    usable = events >= 0
    return around(pick(trajectories, usable), events[usable], HALF) if usable.any() else None


def _pairs(real: Trajectories, broken: Trajectories, subtle: np.ndarray, keep: np.ndarray) -> Pairs:
    possible, impossible = (
        Clips(s, real.actions) for s in (real.sims, spliced(real.sims, broken.sims, HALF))
    )
    keep = keep & ~real.over[:, -1] & ~broken.over[:, -1]
    return pick(Pairs(possible, impossible, np.arange(len(keep)), subtle), keep)


def solidity(
    simulator: SceneSimulator, kinds: tuple[str, ...], rng: np.random.Generator, count: int
) -> Pairs | str:
    """At its first contact, the robot either is stopped or passes through. The actions are the same."""
    columns = [simulator.spec.collision_kinds.index(kind) for kind in kinds]

    def attempt() -> Pairs | None:
        trajectories = _drive(simulator, rng)
        first = (
            trajectories.touched
            & (trajectories.touched.cumsum(1) == 1)
            & trajectories.contacts[..., columns].any(-1)
        )
        if not (real := _windows(trajectories, random_row(rng, first, HALF))):
            return None
        broken = simulator.play(pick(real.sims, slice(None), HALF - 1), real.actions[:, HALF:], ghosts=kinds)
        apart = np.linalg.norm(broken.sims.qpos[:, 1:] - real.sims.qpos[:, HALF:], axis=-1).max(1)
        apart /= _typical_step(trajectories)
        return _pairs(real, broken, apart < _GROSS_DEFLECTION, apart > _SMALLEST_DEFLECTION)

    return gather(simulator, attempt, count, "random actions meet no obstacle that changes the robot's path")


def nudged(simulator: SceneSimulator, field: str, rng: np.random.Generator, count: int) -> Pairs | str:
    """In the open, the robot's position (`qpos`) or velocity (`qvel`) changes with no cause."""

    def attempt() -> Pairs | None:
        trajectories = _drive(simulator, rng)
        clear = ~np.roll(trajectories.touched.cumsum(1) > 0, -(HALF - 1), 1)
        if not (real := _windows(trajectories, random_row(rng, clear, HALF))):
            return None
        before, subtle = pick(real.sims, slice(None), HALF - 1), np.arange(len(real.actions)) % 2 == 0
        values = getattr(before, field).copy()
        way = rng.normal(size=values[:, :2].shape)
        speed = np.sqrt((trajectories.sims.qvel[..., :2] ** 2).sum(-1).mean())
        size = np.where(subtle, *_SIZES[field]) * (_typical_step(trajectories) if field == "qpos" else speed)
        values[:, :2] += size[:, None] * way / np.linalg.norm(way, axis=-1, keepdims=True)
        broken = simulator.play(before._replace(**{field: values}), real.actions[:, HALF:])
        return _pairs(real, broken, subtle, ~broken.touched.any(1) & (size > 0))

    return gather(simulator, attempt, count, f"no episode has {2 * HALF} agent steps of free motion")
