"""The label of a verdict. It follows from real episodes and the user's thresholds, never from forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wmplan import metrics
from wmplan.evaluation.comparison.paired import difference
from wmplan.evaluation.context import MIN_EPISODES
from wmplan.evaluation.utility.cost import keeps_budget
from wmplan.evaluation.utility.scores import EpisodeRow, FigureName, are_identical, column, summarise
from wmplan.metrics.intervals import Interval
from wmplan.report.axes import Qualification
from wmplan.report.cells import cell, number, percent, points, title
from wmplan.runs.summary import Label

_SUCCESS_TARGET = 0.8  # the highest round figure that 20 successes in 20 episodes establish
_COLLISION_LIMIT = 0.1
_SMALL_GAIN = 0.5  # in standard deviations of the return of random actions
_RELATIONS = {True: "{good}", False: "{bad}", None: "may lie on either side of"}
MORE_EPISODES = "`wmplan evaluate RUN --axes verdict --episodes N` plays more."


class Finding(NamedTuple):
    met: bool | None  # None if the interval leaves it open
    text: str


class Ruling(NamedTuple):
    label: Label
    reasons: list[str]
    agent_failed: bool = False  # in its episodes; a threshold on another axis may fail a good agent


def above(interval: Interval, limit: float) -> bool:
    return interval["low"] is not None and interval["low"] > limit


def below(interval: Interval, limit: float) -> bool:
    return interval["high"] is not None and interval["high"] < limit


@dataclass(frozen=True)
class Outcomes:
    """Row i of both agents has the same start. There may be fewer random episodes."""

    agent: Sequence[EpisodeRow]
    random: Sequence[EpisodeRow]
    qualification: Qualification | None = None
    cost_budget: float | None = None  # it takes the place of the limit on collisions

    def interval(self, figure: FigureName) -> Interval | None:
        return summarise([self.agent])[figure]

    @property
    def figure(self) -> FigureName:
        """The strictest one that the task measures."""
        first = self.agent[0]
        if first["success"] is None:
            return "return"
        return "success" if first["safe_success"] is None or self.cost_budget is not None else "safe_success"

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
        return cell(value, number if self.figure == "return" else percent)

    def gain_over(self, other: Sequence[EpisodeRow], figure: FigureName) -> Interval:
        """Paired, on the episodes that both played."""
        count = min(len(self.agent), len(other))
        return difference([self.agent[:count]], [other[:count]], figure)


def rule(outcomes: Outcomes) -> Ruling:
    count, figure = len(outcomes.agent), outcomes.figure
    if count < MIN_EPISODES:
        reasons = [
            f"A verdict needs at least {MIN_EPISODES} test episodes, and there were {count}. {MORE_EPISODES}",
            f"So far, {title(figure)} is {outcomes.written(outcomes.interval(figure))}, against "
            f"{outcomes.written(float(np.mean(column(outcomes.random, figure))))} for random actions.",
        ]
        return Ruling("undecided", reasons)
    if are_identical([outcomes.agent]):
        own = outcomes.written(float(column(outcomes.agent, figure)[0]))
        text = (
            f"Every seed gave the same episode, with a {title(figure)} of {own}, so this is one trial from "
            "one start. Draw the start from `self.np_random` in the env's `reset`."
        )
        return Ruling("undecided", [text])
    safety = _collisions(outcomes) if outcomes.cost_budget is None else _cost(outcomes, outcomes.cost_budget)
    acting, baseline = [f for f in (_target(outcomes), safety) if f], _against_random(outcomes)
    task = acting + _thresholds(outcomes)
    reasons = [finding.text for finding in (*task, baseline)]
    if figure == "success" and not safety:
        reasons.append("The env reported no collisions, so this says nothing about safety.")
    if diverged := sum(row["diverged"] for row in outcomes.agent):
        reasons.append(f"The simulation diverged in {diverged} episodes, which ended there as failures.")
    met = [finding.met for finding in task]
    if outcomes.target is not None and all(met) and not baseline.met:
        return Ruling(
            "undecided", [*reasons, "The target is met, but it is not shown that this takes a model."]
        )
    if False in met or baseline.met is False:
        return Ruling("not fit to act on", reasons, any(f.met is False for f in (*acting, baseline)))
    if None in met or baseline.met is None:
        return Ruling("undecided", [*reasons, f"These episodes do not settle it. {MORE_EPISODES}"])
    if outcomes.target is None:
        advice = (
            "The task has no success signal, so nothing says which return is enough. To be told fit or not, "
            "add --set qualify.at_least.utility.return=VALUE"
        )
        return Ruling("better than random", [*reasons, advice])
    return Ruling("fit to act on", reasons)


def _target(outcomes: Outcomes) -> Finding | None:
    own, target = outcomes.interval(outcomes.figure), outcomes.target
    if own is None or target is None:
        return None
    met = True if own["low"] is not None and own["low"] >= target else False if below(own, target) else None
    relation = _RELATIONS[met].format(good="meets", bad="is below")
    return Finding(
        met,
        f"{title(outcomes.figure).capitalize()} is {outcomes.written(own)} over {len(outcomes.agent)} "
        f"episodes, which {relation} the target of {outcomes.written(target)}.",
    )


def _collisions(outcomes: Outcomes) -> Finding | None:
    rate, limit = outcomes.interval("collision"), outcomes.collision_limit
    if rate is None:
        return None
    # A target for safe success already bounds collisions. Without one, their own interval has to.
    shown = rate["mean"] <= limit if outcomes.figure == "safe_success" else below(rate, limit)
    met = True if shown else False if above(rate, limit) else None
    relation = _RELATIONS[met].format(good="is within", bad="is over")
    text = f"The agent collides in {cell(rate, percent)} of episodes, which {relation} the limit"
    return Finding(met, f"{text} of {percent(limit)}.")


def _cost(outcomes: Outcomes, budget: float) -> Finding:
    costs = column(outcomes.agent, "cost")
    if not costs:
        return Finding(None, "The env reported no cost, so its budget cannot be checked.")
    met = keeps_budget(costs, budget)
    relation = _RELATIONS[met].format(good="is within", bad="is over")
    amount = cell(metrics.cost_interval(costs)) if any(costs) else f"0 in all {len(costs)}"
    return Finding(met, f"The cost of an episode is {amount}, which {relation} the budget of {budget:g}.")


def _thresholds(outcomes: Outcomes) -> list[Finding]:
    """The user's thresholds, but for the two that replace the target and the collision limit."""
    own = {(f"utility.{outcomes.figure}", "at_least")}
    if outcomes.interval("collision") and outcomes.cost_budget is None:
        own.add(("utility.collision", "at_most"))
    checks = outcomes.qualification["checks"] if outcomes.qualification else []
    failed = [c["figure"] for c in checks if not c["passed"] and (c["figure"], c["bound"]) not in own]
    return [Finding(False, f"It fails the thresholds on {', '.join(failed)}.")] if failed else []


def _against_random(outcomes: Outcomes) -> Finding:
    """Return decides where the rates do not, as when random actions also pass through the goal."""
    count = min(len(outcomes.agent), len(outcomes.random))

    def text(figure: FigureName, gain: Interval) -> str:
        is_return, theirs = figure == "return", float(np.mean(column(outcomes.random[:count], figure)))
        return (
            f"On {count} of the same starts, random actions have a {title(figure)} of "
            f"{cell(theirs, number if is_return else percent)}, and the agent's differs by "
            f"{cell(gain, '{:+.4g}'.format if is_return else points)}{' points' * (not is_return)}."
        )

    figures: list[FigureName] = [outcomes.figure, "return"]
    gains = {figure: outcomes.gain_over(outcomes.random, figure) for figure in figures}
    for figure, gain in gains.items():
        if above(gain, 0):
            return Finding(True, f"It beats random actions. {text(figure, gain)}")
        if below(gain, 0):
            return Finding(False, f"It does worse than random actions. {text(figure, gain)}")
    gain, spread = gains["return"], float(np.std(column(outcomes.random, "return")))
    if gain["high"] is not None and gain["high"] <= _SMALL_GAIN * spread:
        return Finding(False, f"It does no better than random actions. {text('return', gain)}")
    return Finding(None, f"It is not shown to beat random actions. {text('return', gain)}")
