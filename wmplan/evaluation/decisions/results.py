"""What the axis `decisions` returns. docs/metrics.md defines each figure."""

from typing import Literal, TypedDict

from wmplan.metrics.intervals import Interval

Name = Literal[
    "rank_correlation", "regret", "relative_regret", "late_regret", "missed_collisions", "invented_collisions"
]


class ChoiceFigures(TypedDict):
    """Intervals are over episodes. A figure is None where no case could show it."""

    rank_correlation: Interval | None  # of imagined and real value, among the candidates of one state
    regret: Interval | None  # the best real value minus that of the model's choice, in units of reward
    relative_regret: Interval | None  # as a share of the regret of choosing at random
    late_regret: Interval | None  # the same, among the candidates from the end of the search
    missed_collisions: Interval | None  # share of the candidates that collided
    invented_collisions: Interval | None  # share of the candidates that did not collide


class DecisionFigures(ChoiceFigures):
    true_mean: ChoiceFigures | None  # what the env's own mean scores; None unless the env is noisy


class HorizonFigures(DecisionFigures):
    horizon: int


class DecisionScores(DecisionFigures):
    """Its own figures are of whole plans, or of as much as the time limit left of them."""

    states: int
    episodes: int
    latest_row: int  # the latest agent step at which a state was taken
    plans: int  # played in the real env
    cut_short: bool  # the run's share of time ran out before the last state
    early: Interval | None  # the rank correlation among the candidates from the start of the search
    late: Interval | None
    in_failures: DecisionFigures | None  # of the episodes that failed, if there are enough
    by_horizon: list[HorizonFigures]
    good_horizon: int | None  # the longest at which decisions are good; None if no candidates differ
