"""When decisions count as good. docs/verdict.md states these limits."""

from typing import NamedTuple

from wmplan.evaluation.decisions.results import DecisionFigures, Name
from wmplan.metrics.intervals import Interval


class _Scale(NamedTuple):
    exact: float  # the figure of the true dynamics, in an env without noise
    worst: float
    allowed: float  # the limit, as a fraction of the way from `exact` to `worst`


_SCALES: dict[Name, _Scale] = {
    "rank_correlation": _Scale(exact=1, worst=0, allowed=0.25),
    "relative_regret": _Scale(exact=0, worst=1, allowed=0.1),
    # Any model can rank a search's early candidates, such as by action cost. Late ones are the real test.
    "late_regret": _Scale(exact=0, worst=1, allowed=0.25),
    "missed_collisions": _Scale(exact=0, worst=1, allowed=0.5),
    "invented_collisions": _Scale(exact=0, worst=1, allowed=0.25),
}
_NEAR_CHANCE = 0.25  # as a share of the best possible rank correlation
_NEAR_EXACT = 0.9  # likewise
_NEGLIGIBLE = 0.02  # below this relative regret, the order of the late candidates no longer matters
OF_VALUES: tuple[Name, ...] = "rank_correlation", "relative_regret", "late_regret"


class Check(NamedTuple):
    name: Name
    figure: Interval
    limit: float

    def _is_within(self, value: float) -> bool:
        return value >= self.limit if self.name == "rank_correlation" else value <= self.limit

    @property
    def on_average(self) -> bool:
        return self._is_within(self.figure["mean"])

    @property
    def met(self) -> bool | None:
        """None if the interval leaves it open."""
        sides = {x if x is None else self._is_within(x) for x in (self.figure["low"], self.figure["high"])}
        return sides.pop() if len(sides) == 1 else None


def best_possible(figures: DecisionFigures, name: Name) -> float:
    """In a noisy env no model is exact, so the true mean sets the standard."""
    own = figures["true_mean"] and figures["true_mean"][name]
    return own["mean"] if own else _SCALES[name].exact


def checks(figures: DecisionFigures) -> list[Check]:
    """One for each figure that was measured."""
    found = []
    regret = figures["relative_regret"]
    is_negligible = regret and regret["mean"] <= best_possible(figures, "relative_regret") + _NEGLIGIBLE
    for name, scale in _SCALES.items():
        if (figure := figures[name]) and not (name == "late_regret" and is_negligible):
            best = best_possible(figures, name)
            found.append(Check(name, figure, best + scale.allowed * (scale.worst - best)))
    return found


def is_good(figures: DecisionFigures) -> bool:
    """A collision that matters to a choice is part of the candidates' values, so those decide alone."""
    return all(own.on_average for own in checks(figures) if own.name in OF_VALUES)


def is_uninformed(figures: DecisionFigures | None) -> bool:
    """Whether the model is established to order candidates hardly better than chance."""
    if not (figures and (own := figures["rank_correlation"]) and own["high"] is not None):
        return False
    return own["high"] < _NEAR_CHANCE * best_possible(figures, "rank_correlation")


def is_near_exact(figures: DecisionFigures) -> bool:
    """Errors add up over an episode's decisions, so a merely good model may still be why an agent fails."""
    own = figures["rank_correlation"]
    return bool(own and own["mean"] >= _NEAR_EXACT * best_possible(figures, "rank_correlation"))
