"""Violations for any MuJoCo task: random driving, simulated again from the event under broken laws."""

from functools import partial

import numpy as np

from wmplan.envs.stage import Stage, Take, pick
from wmplan.evaluation.plausibility.clips import Clips, Maker, Pairs, around, gather, random_row, spliced

HALF = 5  # agent steps on each side of the event
_TAKES, _LONGEST = 512, 25
# Sizes of a subtle and a gross violation, in typical steps and in typical speeds.
_SIZES = {"qpos": (0.5, 2.0), "qvel": (0.3, 1.2)}
# How far a contact must move the robot from the path through the obstacle, in typical steps.
_SMALLEST_DEFLECTION, _GROSS_DEFLECTION = 0.5, 2.0


def makers(stage: Stage) -> dict[str, Maker | str]:
    kinds = stage.spec.collision_kinds
    by_kind = {f"solidity_{kind}": partial(solidity, stage, (kind,)) for kind in kinds if len(kinds) > 1}
    return {
        "solidity": partial(solidity, stage, kinds) if kinds else "the scene has no contact sensor",
        **by_kind,
        "continuity": partial(nudged, stage, "qpos"),
        "permanence": "nothing is hidden in this task",
        "gravity": "nothing falls freely in this task",
        "inertia": partial(nudged, stage, "qvel"),
        "shape": "its bodies have one shape, and no observation of another is possible",
    }


def _drive(stage: Stage, rng: np.random.Generator) -> Take:
    steps = max(min(stage.rows, _LONGEST), 1)
    return stage.play(stage.starts(rng, _TAKES), stage.wander(rng, _TAKES, steps))


def _typical_step(take: Take) -> np.ndarray:
    """Of the first two coordinates, which are the robot's."""
    return np.sqrt((np.diff(take.sims.qpos[..., :2], axis=1) ** 2).sum(-1).mean())


def _windows(take: Take, events: np.ndarray) -> Take | None:
    usable = events >= 0
    return around(pick(take, usable), events[usable], HALF) if usable.any() else None


def _pairs(real: Take, broken: Take, subtle: np.ndarray, keep: np.ndarray) -> Pairs:
    possible, impossible = (
        Clips(s, real.actions) for s in (real.sims, spliced(real.sims, broken.sims, HALF))
    )
    keep = keep & ~real.over[:, -1] & ~broken.over[:, -1]
    return pick(Pairs(possible, impossible, np.arange(len(keep)), subtle), keep)


def solidity(stage: Stage, kinds: tuple[str, ...], rng: np.random.Generator, count: int) -> Pairs | str:
    """At its first contact, the robot either is stopped or passes through. The actions are the same."""
    columns = [stage.spec.collision_kinds.index(kind) for kind in kinds]

    def attempt() -> Pairs | None:
        take = _drive(stage, rng)
        first = take.touched & (take.touched.cumsum(1) == 1) & take.contacts[..., columns].any(-1)
        if not (real := _windows(take, random_row(rng, first, HALF))):
            return None
        broken = stage.play(pick(real.sims, slice(None), HALF - 1), real.actions[:, HALF:], ghosts=kinds)
        apart = np.linalg.norm(broken.sims.qpos[:, 1:] - real.sims.qpos[:, HALF:], axis=-1).max(1)
        apart /= _typical_step(take)
        return _pairs(real, broken, apart < _GROSS_DEFLECTION, apart > _SMALLEST_DEFLECTION)

    return gather(stage, attempt, count, "random actions meet no obstacle that changes the robot's path")


def nudged(stage: Stage, field: str, rng: np.random.Generator, count: int) -> Pairs | str:
    """In the open, the robot's position (`qpos`) or velocity (`qvel`) changes with no cause."""

    def attempt() -> Pairs | None:
        take = _drive(stage, rng)
        clear = ~np.roll(take.touched.cumsum(1) > 0, -(HALF - 1), 1)
        if not (real := _windows(take, random_row(rng, clear, HALF))):
            return None
        before, subtle = pick(real.sims, slice(None), HALF - 1), np.arange(len(real.actions)) % 2 == 0
        values = getattr(before, field).copy()
        way = rng.normal(size=values[:, :2].shape)
        speed = np.sqrt((take.sims.qvel[..., :2] ** 2).sum(-1).mean())
        size = np.where(subtle, *_SIZES[field]) * (_typical_step(take) if field == "qpos" else speed)
        values[:, :2] += size[:, None] * way / np.linalg.norm(way, axis=-1, keepdims=True)
        broken = stage.play(before._replace(**{field: values}), real.actions[:, HALF:])
        return _pairs(real, broken, subtle, ~broken.touched.any(1) & (size > 0))

    return gather(stage, attempt, count, f"no episode has {2 * HALF} agent steps of free motion")
