"""When a goal counts as reached, and which pairs of a start and a goal make a test."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from wmplan.core.episode import GoalKind
from wmplan.core.errors import InputError
from wmplan.envs.goals.config import GoalConfig

State = Float[np.ndarray, " s"]
_WALL = 112  # TwoRoom's, on either axis
_BLOCK_MOVES = 40  # twice PushT's tolerance
_ARENA = 512  # PushT's side


@dataclass(frozen=True)
class Criterion:
    channels: list[int]
    tolerance: float  # an env's own test never passes beyond it
    # These channels are handed to an env that has a test of its own. It terminates when that passes.
    own_goal: slice | None = None
    is_hard: Callable[[GoalKind, State, State], bool] = lambda kind, start, goal: True
    in_view: Callable[[State], bool] = lambda state: True  # elsewhere, no image shows the state
    note: str = ""  # on `is_hard`, for the report
    is_users: bool = False  # the tolerance decides, and not the env

    def offset(self, state: State, goal: State) -> Float[np.ndarray, " channels"]:
        return (goal - state)[self.channels]

    def gap(self, state: State, goal: State) -> float:
        return float(np.linalg.norm(self.offset(state, goal)))

    def makes_a_test(self, kind: GoalKind, start: State, goal: State) -> bool:
        return self.gap(start, goal) > self.tolerance and self.is_hard(kind, start, goal)


def _far_is_in_the_other_room(kind: GoalKind, start: State, goal: State) -> bool:
    across = 0 if start[4] == _WALL else 1  # the first door lies in the wall
    return kind == "near" or (start[across] < _WALL) != (goal[across] < _WALL)


def _block_moves(kind: GoalKind, start: State, goal: State) -> bool:
    return bool(np.linalg.norm((goal - start)[6:8]) >= _BLOCK_MOVES)


def _in_the_arena(state: State) -> bool:
    """No wall holds PushT's agent."""
    return bool(((state[4:8] >= 0) & (state[4:8] <= _ARENA)).all())


_DOT = Criterion([0, 1], 16, slice(0, 2))
# Its flat state has 4 channels of `proprio`, then the agent, the block, the block's angle and a velocity.
_PUSH_T = Criterion(
    [4, 5, 6, 7], 20, slice(4, 11), _block_moves, _in_the_arena, "The block must move by 40 or more."
)
_TWO_ROOM = replace(_DOT, is_hard=_far_is_in_the_other_room, note="Far goals lie in the other room.")
OWN_CRITERIA = {
    "swm:TwoRoom-v1": _TWO_ROOM,
    "swm:Piecewise-v0": _DOT,
    "swm:PushT-v1": _PUSH_T,
    "swm:PushT-Discrete-v1": _PUSH_T,
}


def criterion_for(config: GoalConfig, env_id: str, names: list[str]) -> Criterion:
    """`names` are those of the state's channels. The user's test wins over the env's own."""
    own = OWN_CRITERIA.get(env_id)
    if own and not (config.channels or config.tolerance):
        return own
    if not names:
        raise InputError(
            f"{env_id} observes images only, and a goal is judged on the true state. Observe the state, "
            "alone or in a Dict beside the image: with env.pixels, the agent never sees it."
        )
    numbered = f"The state has the channels 0 to {len(names) - 1}: {names[0]} to {names[-1]}."
    if not config.tolerance:
        raise InputError(
            f"Goals in {env_id} need a test. Say which channels must come how close to the goal's, such as "
            f"--set goals.channels=[0,1] --set goals.tolerance=0.1. {numbered}"
        )
    if max(config.channels, default=0) >= len(names) or len(set(config.channels)) < len(config.channels):
        raise InputError(f"goals.channels is {config.channels}, and must name each at most once. {numbered}")
    if own:
        channels = config.channels or own.channels
        return replace(own, channels=channels, tolerance=config.tolerance, is_users=True)
    return Criterion(config.channels or list(range(len(names))), config.tolerance, is_users=True)
