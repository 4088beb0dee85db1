"""The episodes that a verdict rests on, and the limits that they are held to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from wmplan.evaluation.comparison.paired import difference
from wmplan.evaluation.utility.scores import EpisodeRow, FigureName, are_identical, summarise
from wmplan.metrics.intervals import Interval
from wmplan.report.axes import Qualification
from wmplan.report.cells import cell, number, percent

_SUCCESS_TARGET = 0.8  # the highest round figure that 20 successes in 20 episodes establish
_COLLISION_LIMIT = 0.1


class Finding(NamedTuple):
    met: bool | None  # None if the interval leaves it open
    text: str


def stated(interval: Interval, write: Callable[[float], str]) -> str:
    """Bounds without any width would only repeat the figure."""
    text = cell(interval, write)
    mean = write(interval["mean"])
    return mean if text == f"{mean} ({mean} to {mean})" else text


def above(interval: Interval, limit: float) -> bool:
    return interval["low"] is not None and interval["low"] > limit


def below(interval: Interval, limit: float) -> bool:
    return interval["high"] is not None and interval["high"] < limit


@dataclass(frozen=True)
class Outcomes:
    """Row i of the agent and of each control has the same start. A control may have fewer."""

    agent: Sequence[EpisodeRow]
    controls: Mapping[str, Sequence[EpisodeRow]]  # only the controls that use no model
    qualification: Qualification | None = None
    cost_budget: float | None = None
    budget_covers_collisions: bool = False  # collisions are the steps with a cost, so a budget allows them
    unread_flags: Sequence[str] = ()  # keys of `info` that probably report collisions
    searches: bool = True  # false for an actor alone
    model_is_uninformed: bool = False  # an actor is at work, and the model orders plans hardly above chance

    def interval(self, figure: FigureName) -> Interval | None:
        found = summarise([self.agent])[figure]
        return _exact(found) if found and self.is_one_trial else found

    @property
    def is_one_trial(self) -> bool:
        """Every seed gave the same episode, so its figures are certain for that start and no other."""
        return are_identical([self.agent])

    @property
    def figure(self) -> FigureName:
        """The strictest one that the task measures."""
        first = self.agent[0]
        if first["success"] is None:
            return "return"
        return "success" if first["safe_success"] is None or self.budget_covers_collisions else "safe_success"

    @property
    def target(self) -> float | None:
        """For `figure`. A return has no scale of its own, so only the user can give it one."""
        default = None if self.figure == "return" else _SUCCESS_TARGET
        return self._threshold(self.figure, "at_least", default)

    @property
    def collision_limit(self) -> float:
        limit = self._threshold("collision", "at_most", None)
        return _COLLISION_LIMIT if limit is None else limit

    def _threshold(self, figure: str, bound: str, default: float | None) -> float | None:
        checks = self.qualification["checks"] if self.qualification else []
        given = (c["threshold"] for c in checks if (c["figure"], c["bound"]) == (f"utility.{figure}", bound))
        return next(given, default)

    def written(self, value: float | Interval | None) -> str:
        write = number if self.figure == "return" else percent
        return stated(value, write) if isinstance(value, dict) else cell(value, write)

    def gain_over(self, other: Sequence[EpisodeRow], figure: str) -> Interval:
        """Paired, on the episodes that both played."""
        count = min(len(self.agent), len(other))
        found = difference([self.agent[:count]], [other[:count]], figure)
        return _exact(found) if are_identical([self.agent, other]) else found


def _exact(interval: Interval) -> Interval:
    return {"mean": interval["mean"], "low": interval["mean"], "high": interval["mean"]}
