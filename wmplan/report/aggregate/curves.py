"""Learning curves by seed, and their mean."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

ScoreName = Literal["return", "safe_success", "success", "cost"]
# Success is a score only on a task without safe success, so that a task has one rate.
SCORES: tuple[ScoreName, ...] = ("return", "safe_success", "success", "cost")
RATES: tuple[ScoreName, ...] = ("safe_success", "success")
Clock = Literal["env_steps", "wall_seconds"]


class Point(NamedTuple):
    env_steps: int
    wall_seconds: float | None
    scores: dict[str, float]  # those of SCORES that were measured


class Seed(NamedTuple):
    number: int
    curve: list[Point]  # in order of env steps
    test: Point | None = None
    finished: bool = True
    training: Sequence[Point] = ()  # the returns of an interleaved run's own episodes, as DreamerV3 publishes


class Task(NamedTuple):
    env: str  # env.id, followed by any setting that changes what a score means
    pixels: bool

    def __str__(self) -> str:
        return self.env + ", pixels" * self.pixels

    @property
    def observation(self) -> str:
        return "pixels" if self.pixels else "state"


class Group(NamedTuple):
    """The seeds of one experiment. Scores are averaged only within a group."""

    task: Task
    agent: str
    action_repeat: int
    seeds: list[Seed]
    source: str = ""  # where a reference comes from
    caveat: str = ""

    @property
    def finished(self) -> list[Seed]:
        return [seed for seed in self.seeds if seed.finished]

    @property
    def in_training(self) -> "Group":
        """With the curves of training episodes in place of those of validation episodes."""
        return self._replace(seeds=[seed._replace(curve=list(seed.training)) for seed in self.seeds])

    @property
    def tests(self) -> list[Point]:
        return [seed.test for seed in self.seeds if seed.test]

    @property
    def only_point(self) -> Point | None:
        """Of a source that publishes its final scores and no curve."""
        points = [point for seed in self.seeds for point in seed.curve]
        return points[0] if self.source and len(points) == 1 and not self.tests else None


class Band(NamedTuple):
    x: np.ndarray
    mean: np.ndarray
    low: np.ndarray  # the lowest seed
    high: np.ndarray


def line(seed: Seed, clock: Clock, score: str) -> np.ndarray:
    """A row of x and a row of y, where both were measured."""
    pairs = [(getattr(point, clock), point.scores.get(score)) for point in seed.curve]
    return np.array(sorted(pair for pair in pairs if None not in pair), float).reshape(-1, 2).T


def band(seeds: list[Seed], clock: Clock, score: str) -> Band | None:
    """Interpolates over the span that every seed covers, so the mean is always of the same seeds."""
    lines = [line(seed, clock, score) for seed in seeds]
    if not lines or not all(x.size for x, _ in lines):
        return None
    grid = np.unique(np.concatenate([x for x, _ in lines]))
    grid = grid[(grid >= max(x[0] for x, _ in lines)) & (grid <= min(x[-1] for x, _ in lines))]
    values = np.array([np.interp(grid, x, y) for x, y in lines])
    return Band(grid, values.mean(0), values.min(0), values.max(0)) if grid.size else None


def measured(points: list[Point], score: str) -> list[float]:
    """Empty unless every point has the score, since a mean of only some seeds could be biased."""
    return [p.scores[score] for p in points] if all(score in p.scores for p in points) else []
