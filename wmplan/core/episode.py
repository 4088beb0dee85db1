"""Steps and episodes.

Row t of an episode holds observation t, the action that led to it, and what was received on
arrival. Row 0 is the reset, with a zero action and reward.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Float

from wmplan.core.errors import InputError

LARGEST = np.sqrt(np.finfo(np.float32).max).astype(np.float64)  # so that its square fits in float32


def in_range(values: Any) -> Any:
    """Entry by entry, whether float32 can hold its square. NaN is out of range."""
    return np.abs(values) <= LARGEST


class Step(NamedTuple):
    """What an env returns, in NumPy or JAX. NaN in cost, success or clearance means not reported."""

    obs: Any  # [o]
    reward: Any = 0.0
    cost: Any = np.nan  # 1 if there was a forbidden contact at any physics substep, else 0
    success: Any = np.nan  # 1 or 0
    clearance: Any = np.nan  # distance to the nearest forbidden contact; a training target only
    contacts: Any = np.zeros(0, np.float32)  # [kinds] cost, split by kind
    terminated: Any = False
    truncated: Any = False
    diverged: Any = False
    safety_cost: Any = np.nan  # cost as safe RL defines it: an amount that is summed over an episode
    left_goal: Any = False  # success occurred during an action repeat, but not at its last env step

    @property
    def done(self) -> Any:
        return self.terminated | self.truncated | self.diverged

    def then(self, later: "Step", xp: ModuleType = np) -> "Step":
        """Merges two env steps under one repeated action into an agent step with the events of both."""
        return later._replace(
            reward=self.reward + later.reward,
            cost=xp.fmax(self.cost, later.cost),
            success=xp.fmax(self.success, later.success),
            left_goal=later.left_goal | ((self.success == 1) & (later.success != 1)),
            clearance=xp.fmin(self.clearance, later.clearance),
            contacts=xp.maximum(self.contacts, later.contacts),
            safety_cost=xp.where(
                xp.isnan(self.safety_cost + later.safety_cost),
                xp.fmax(self.safety_cost, later.safety_cost),
                self.safety_cost + later.safety_cost,
            ),
        )


GoalKind = Literal["near", "far"]
GOAL_KINDS: tuple[GoalKind, ...] = ("near", "far")


class Goal(NamedTuple):
    obs: Any  # [o]
    kind: GoalKind


@dataclass(frozen=True)
class Episode:
    index: int  # position in the list of seeds that was played
    seed: int
    rows: Step  # every field has a leading axis of length + 1
    actions: Float[np.ndarray, "rows a"]
    env_steps: int
    plans: Float[np.ndarray, "length h a"] | None = None  # plans[t] was made at row t
    goal: Goal | None = None  # in goal reaching

    @property
    def goal_obs(self) -> np.ndarray | None:
        return self.goal.obs if self.goal else None

    def __post_init__(self) -> None:
        if len(self.rows.obs) != len(self.actions):
            raise InputError(
                f"Episode {self.index} has {len(self.rows.obs)} observations for {self.length} actions; "
                "it needs one more observation than actions."
            )

    @classmethod
    def from_steps(
        cls,
        index: int,
        seed: int,
        steps: Sequence[Step],
        actions: Sequence[np.ndarray],
        env_steps: int,
        plans: Sequence[np.ndarray] = (),
        goal: Goal | None = None,
    ) -> "Episode":
        """`steps` starts with the reset; `actions` holds only those that were taken."""
        rows = Step(*(np.stack(column) for column in zip(*steps, strict=True)))
        padded = np.stack([np.zeros_like(actions[0]), *actions])
        return cls(index, seed, rows, padded, env_steps, np.stack(plans) if len(plans) else None, goal)

    @property
    def length(self) -> int:
        """In agent steps."""
        return len(self.actions) - 1

    @property
    def diverged(self) -> bool:
        return bool(self.rows.diverged.any())


class Batch(NamedTuple):
    """Windows of consecutive rows. `first` marks a reset; nothing may be carried across one."""

    obs: Any  # [b t o]
    action: Any  # [b t a]
    reward: Any  # [b t]
    cost: Any  # [b t]
    clearance: Any  # [b t], NaN where not reported
    continues: Any  # [b t], 0 on a real termination only, never on a time limit
    first: Any  # [b t]

    def time_first(self) -> "Batch":
        return Batch._make(column.swapaxes(0, 1) for column in self)
