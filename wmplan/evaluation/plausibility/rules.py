"""One-line rules on the observed state. Where one matches the model, the test needs no learned physics."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from wmplan.envs.mujoco.task_env import TaskEnv
from wmplan.envs.tasks.ball import ENV_STEP, RADII, SCREEN_HALF_WIDTH, SPEEDS, Ball
from wmplan.evaluation.plausibility.clips import UNDER_COVER

# From clips to a score for each, which is higher for an impossible one. Several rules give a row each.
StateRule = Callable[[Float[np.ndarray, "n t o"]], Float[np.ndarray, "*rules n"]]
RulesByControl = dict[str, list[StateRule]]  # a control is the best of its rules

_VISIBLE, _X, _Z, _VX, _VZ, _RADIUS, _WALL = range(7)  # the channels of `ball`


def state_rules(env: TaskEnv, repeat: int) -> dict[str, RulesByControl]:
    """The rules to try on each kind of violation."""
    if isinstance(env.task, Ball):
        seconds, gravity = repeat * ENV_STEP, float(env.model.opt.gravity[2])
        written = _ball_rules(seconds, gravity)
        under_cover: RulesByControl = {
            "state_rule": [*written.values(), *_cover_rules(seconds)],
            "dead_reckoning": _dead_reckoning(seconds, gravity),
        }
        in_sight = {kind: {"state_rule": [rule]} for kind, rule in written.items()}
        return in_sight | dict.fromkeys(UNDER_COVER, under_cover)
    if not env.is_invertible:
        return {}
    task = env.task

    def clearance(obs: jax.Array) -> jax.Array:
        sim = task.state(obs)
        assert sim is not None
        return task.clearance(sim)

    clearances = jax.jit(jax.vmap(jax.vmap(clearance)))
    kinds = ["solidity", *(f"solidity_{kind}" for kind in env.spec.collision_kinds)]
    return {kind: {"state_rule": [lambda clips: -np.asarray(clearances(clips)).min(1)]} for kind in kinds}


def _ball_rules(seconds: float, gravity: float) -> dict[str, StateRule]:
    def largest(change: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> StateRule:
        """Over the steps on which the ball is seen before and after, and moves toward the wall."""

        def rule(clips: np.ndarray) -> np.ndarray:
            before, after = np.moveaxis(clips[:, :-1], -1, 0), np.moveaxis(clips[:, 1:], -1, 0)
            free = (before[_VX] > 0) & (after[_VX] > 0) & (after[_X] + after[_RADIUS] < after[_WALL])
            return (free * np.abs(change(before, after))).max(1)

        return rule

    def free_fall_error(clips: np.ndarray) -> np.ndarray:
        """Over the steps on which the ball is seen before and after, and cannot reach the floor."""
        height, rise = clips[..., _Z] - clips[..., _RADIUS], clips[..., _VZ]
        airborne = (height + seconds * np.minimum(rise + gravity * seconds, 0) > 0)[:, :-1] & (
            height[:, 1:] > 0
        )
        return (airborne * np.abs(np.diff(rise) - gravity * seconds)).max(1)

    def seen_on_one_side_only(clips: np.ndarray) -> np.ndarray:
        first, second = (half.max(1) for half in np.split(clips[..., _VISIBLE], 2, 1))
        return np.abs(first - second)

    return {
        "solidity": lambda clips: (clips[..., _X] + clips[..., _RADIUS] - clips[..., _WALL]).max(1),
        "continuity": largest(lambda before, after: after[_X] - before[_X] - seconds * before[_VX]),
        "permanence": seen_on_one_side_only,
        "gravity": free_fall_error,
        "inertia": largest(lambda before, after: after[_VX] - before[_VX]),
        "shape": largest(lambda before, after: after[_RADIUS] - before[_RADIUS]),
    }


class _Crossing(NamedTuple):
    entering: Float[np.ndarray, "o n"]  # the last observation of the ball before the event
    leaving: Float[np.ndarray, "o n"]  # the first one after it
    rows: Int[np.ndarray, " n"]  # from one to the other


def _crossing(clips: Float[np.ndarray, "n t o"]) -> _Crossing:
    seen, index, half = clips[..., _VISIBLE] > 0.5, np.arange(len(clips)), clips.shape[1] // 2
    last, first = half - 1 - seen[:, half - 1 :: -1].argmax(1), half + seen[:, half:].argmax(1)
    return _Crossing(clips[index, last].T, clips[index, first].T, first - last)


def _cover_rules(seconds: float) -> list[StateRule]:
    """An unusual time under cover, and the change of each coordinate from entering cover to leaving it."""
    usual_rows = 2 * (SCREEN_HALF_WIDTH - RADII.mean()) / (np.mean(SPEEDS) * seconds)

    def change_across(channel: int, clips: np.ndarray) -> np.ndarray:
        entering, leaving, _ = _crossing(clips)
        return np.abs(leaving[channel] - entering[channel])

    return [
        lambda clips: np.abs((clips[..., _VISIBLE] < 0.5).sum(1) - usual_rows),
        *(partial(change_across, channel) for channel in (_X, _Z, _VX, _VZ)),
    ]


def _dead_reckoning(seconds: float, gravity: float) -> list[StateRule]:
    """The error of free flight from where the ball was last seen. It has memory, but knows of no bounce."""

    def error(channel: int, clips: np.ndarray) -> np.ndarray:
        entering, leaving, rows = _crossing(clips)
        time, (vx, vz) = rows * seconds, entering[[_VX, _VZ]]
        expected = {_X: vx * time, _Z: vz * time + gravity * time**2 / 2, _VZ: gravity * time}
        return np.abs(leaving[channel] - entering[channel] - expected[channel])

    return [partial(error, channel) for channel in (_X, _Z, _VZ)]
