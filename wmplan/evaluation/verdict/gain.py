"""Whether the agent gains anything over the controls that have no model."""

from typing import NamedTuple

import numpy as np

from wmplan.evaluation.utility.scores import RATES, column
from wmplan.evaluation.verdict.evidence import Outcomes, above, below, stated
from wmplan.metrics.intervals import Interval
from wmplan.report.cells import points, title
from wmplan.report.controls import TITLES

# A paired test can make a tiny gain significant, so a gain in return must also exceed both of these shares.
_LEAST_OF_SPREAD = 0.1  # of the standard deviation of the control's returns
_LEAST_OF_MEAN = 0.02
_SMALL_OF_SPREAD = 0.5  # an unproven gain whose upper bound is below this share counts as no gain


class Gain(NamedTuple):
    control: str
    met: bool | None  # None if the interval leaves it open
    figure: str  # the figure that decided `met`
    difference: Interval  # the agent's minus the control's

    @property
    def is_loss(self) -> bool:
        return self.met is False and below(self.difference, 0)

    @property
    def amount(self) -> str:
        if self.figure in RATES:
            return f"{stated(self.difference, points)} points of {title(self.figure)}"
        return f"{stated(self.difference, _signed)} in {self.figure}"

    @property
    def text(self) -> str:
        relation = {True: "beats", False: "does no better than", None: "is not shown to beat"}[self.met]
        relation = "does worse than" if self.is_loss else relation
        return f"The agent {relation} {TITLES[self.control]}: {self.amount}."


def weakest_gain(outcomes: Outcomes) -> Gain:
    """Over the control that is hardest to beat."""

    def strength(gain: Gain) -> tuple[float, ...]:
        rows = outcomes.controls[gain.control]
        means = (float(np.mean(column(rows, name))) for name in (outcomes.figure, "return"))
        return {True: 0, None: 1, False: 2}[gain.met], *means

    return max((_gain(outcomes, control) for control in outcomes.controls), key=strength)


def _gain(outcomes: Outcomes, control: str) -> Gain:
    """The judged rate decides first, then safety where the control lacks it, and then return."""
    rows = outcomes.controls[control]
    if outcomes.figure != "return":
        gain = outcomes.gain_over(rows, outcomes.figure)
        if above(gain, 0) or below(gain, 0):
            return Gain(control, above(gain, 0), outcomes.figure, gain)
    limits = {
        "cost": outcomes.cost_budget,
        "collision": None if outcomes.budget_covers_collisions else outcomes.collision_limit,
    }
    for figure, limit in limits.items():
        is_unsafe = limit is not None and np.mean(column(rows, figure) or [0]) > limit
        if is_unsafe and below(gain := outcomes.gain_over(rows, figure), 0):
            return Gain(control, True, figure, gain)
    gain = outcomes.gain_over(rows, "return")
    returns = np.array(column(rows, "return"))
    least = max(_LEAST_OF_SPREAD * returns.std(), _LEAST_OF_MEAN * abs(returns.mean()))
    if above(gain, 0) and gain["mean"] > least:
        return Gain(control, True, "return", gain)
    is_small = gain["high"] is not None and gain["high"] <= max(least, _SMALL_OF_SPREAD * returns.std())
    return Gain(control, False if is_small else None, "return", gain)


def _signed(value: float) -> str:
    return f"{value:+.0f}" if abs(value) >= 100 else f"{value:+.3g}"
