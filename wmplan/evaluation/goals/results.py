"""What the axis `goals` stores."""

from typing import TypedDict

from wmplan.core.episode import GoalKind
from wmplan.metrics.intervals import Interval
from wmplan.report.run_figures import Points


class GoalFigures(TypedDict):
    """Success is None without any pair."""

    pairs: int
    budget: int  # env steps
    success: Interval | None
    controls: dict[str, Interval | None]  # the success of each


class GoalPath(TypedDict):
    """One episode in the plane of two channels of the true state, or of time and the only one."""

    episode: int
    kind: GoalKind
    reached: bool
    goal: list[float]
    real: Points
    imagined: list[Points]
    images: list[str]  # the first observation and the goal, each a PNG in base64; empty from states


class GoalScores(TypedDict):
    near: GoalFigures
    far: GoalFigures
    along: int  # env steps from a start to its near goal
    tolerance: float
    note: str  # on which pairs count
    axes: list[str]  # the names of the paths' coordinates
    paths: list[GoalPath]
    readout_error: float | None  # of reading the true state from a real latent, in the state's units
