"""One-line rules on the observed state. Where one matches the model, the test needs no learned physics."""

from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import Float

from wmplan.envs.mujoco.task_env import TaskEnv
from wmplan.envs.tasks.ball import ENV_STEP, Ball

# From clips of state observations to a score for each, which is higher for an impossible one.
StateRule = Callable[[Float[np.ndarray, "n t o"]], Float[np.ndarray, " n"]]

_VISIBLE, _X, _Z, _VX, _VZ, _RADIUS, _WALL = range(7)  # the channels of `ball`


def state_rules(env: TaskEnv, repeat: int) -> dict[str, StateRule]:
    """By the kind of violation that each detects."""
    if isinstance(env.task, Ball):
        return _ball_rules(repeat * ENV_STEP, float(env.model.opt.gravity[2]))
    if not env.is_invertible:
        return {}
    task = env.task

    def clearance(obs: jax.Array) -> jax.Array:
        sim = task.state(obs)
        assert sim is not None
        return task.clearance(sim)

    clearances = jax.jit(jax.vmap(jax.vmap(clearance)))
    kinds = ["solidity", *(f"solidity_{kind}" for kind in env.spec.collision_kinds)]
    return dict.fromkeys(kinds, lambda clips: -np.asarray(clearances(clips)).min(1))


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
