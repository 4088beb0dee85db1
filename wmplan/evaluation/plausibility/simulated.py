"""Violations for any MuJoCo task: random rollouts, simulated again from the event with other physics."""

from functools import partial

import numpy as np

from wmplan.core.trees import tree_index
from wmplan.envs.mujoco.scenes import SceneSimulator, Trajectories
from wmplan.evaluation.plausibility.clips import (
    UNDER_COVER,
    Clips,
    Maker,
    Pairs,
    around,
    collect_pairs,
    random_row,
    spliced,
)

HALF = 5  # agent steps on each side of the event
_ROLLOUTS = 512  # in one attempt
_MAX_STEPS = 25  # agent steps in a rollout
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
        "continuity": partial(perturbed, simulator, "qpos"),
        "permanence": "nothing is hidden in this task",
        "gravity": "nothing falls freely in this task",
        "inertia": partial(perturbed, simulator, "qvel"),
        "shape": "its bodies have one shape, and no observation of another is possible",
        **dict.fromkeys(UNDER_COVER, "nothing is hidden in this task"),
    }


def _random_rollouts(simulator: SceneSimulator, rng: np.random.Generator) -> Trajectories:
    steps = max(min(simulator.rows, _MAX_STEPS), 1)
    return simulator.play(simulator.starts(rng, _ROLLOUTS), simulator.random_actions(rng, _ROLLOUTS, steps))


def _typical_step(trajectories: Trajectories) -> np.ndarray:
    """The root mean square step of the robot, whose position is the first two coordinates."""
    return np.sqrt((np.diff(trajectories.sims.qpos[..., :2], axis=1) ** 2).sum(-1).mean())


def _windows(trajectories: Trajectories, events: np.ndarray) -> Trajectories | None:
    usable = events >= 0
    return around(tree_index(trajectories, usable), events[usable], HALF) if usable.any() else None


def _pairs(real: Trajectories, altered: Trajectories, subtle: np.ndarray, keep: np.ndarray) -> Pairs:
    possible, impossible = (
        Clips(s, real.actions) for s in (real.sims, spliced(real.sims, altered.sims, HALF))
    )
    keep = keep & ~real.ended[:, -1] & ~altered.ended[:, -1]
    return tree_index(Pairs(possible, impossible, np.arange(len(keep)), subtle), keep)


def solidity(
    simulator: SceneSimulator, kinds: tuple[str, ...], rng: np.random.Generator, count: int
) -> Pairs | str:
    """At its first contact, the robot either is stopped or passes through. The actions are the same."""
    columns = [simulator.spec.collision_kinds.index(kind) for kind in kinds]

    def attempt() -> Pairs | None:
        trajectories = _random_rollouts(simulator, rng)
        first = trajectories.first_collision & trajectories.contacts[..., columns].any(-1)
        if not (real := _windows(trajectories, random_row(rng, first, HALF))):
            return None
        altered = simulator.play(
            tree_index(real.sims, slice(None), HALF - 1), real.actions[:, HALF:], non_solid=kinds
        )
        deflection = np.linalg.norm(altered.sims.qpos[:, 1:] - real.sims.qpos[:, HALF:], axis=-1).max(1)
        deflection /= _typical_step(trajectories)
        return _pairs(real, altered, deflection < _GROSS_DEFLECTION, deflection > _SMALLEST_DEFLECTION)

    return collect_pairs(
        simulator, attempt, count, "random actions meet no obstacle that changes the robot's path"
    )


def perturbed(simulator: SceneSimulator, variable: str, rng: np.random.Generator, count: int) -> Pairs | str:
    """In free motion, the robot's position (`qpos`) or velocity (`qvel`) changes with no cause."""

    def attempt() -> Pairs | None:
        trajectories = _random_rollouts(simulator, rng)
        clear = ~np.roll(trajectories.collided.cumsum(1) > 0, -(HALF - 1), 1)
        if not (real := _windows(trajectories, random_row(rng, clear, HALF))):
            return None
        before = tree_index(real.sims, slice(None), HALF - 1)
        subtle = np.arange(len(real.actions)) % 2 == 0
        values = getattr(before, variable).copy()
        direction = rng.normal(size=values[:, :2].shape)
        speed = np.sqrt((trajectories.sims.qvel[..., :2] ** 2).sum(-1).mean())
        size = np.where(subtle, *_SIZES[variable]) * (
            _typical_step(trajectories) if variable == "qpos" else speed
        )
        values[:, :2] += size[:, None] * direction / np.linalg.norm(direction, axis=-1, keepdims=True)
        altered = simulator.play(before._replace(**{variable: values}), real.actions[:, HALF:])
        return _pairs(real, altered, subtle, ~altered.collided.any(1) & (size > 0))

    return collect_pairs(simulator, attempt, count, f"no episode has {2 * HALF} agent steps of free motion")
