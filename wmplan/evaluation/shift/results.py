"""The result of the axis `shift`."""

from typing import TypedDict

from wmplan.evaluation.axis import NotApplicable
from wmplan.evaluation.fidelity.curves import ErrorCurves
from wmplan.evaluation.plausibility.scores import NoPairs
from wmplan.evaluation.utility.scores import UtilityFigures
from wmplan.metrics.intervals import Interval


class BriefKindScores(TypedDict):
    """The main figures of a `KindScores`."""

    pairs: int
    pairwise_acc: float
    abs_auroc: float
    mean_margin: float
    intervals: dict[str, Interval]


class Measures(TypedDict):
    utility: dict[str, UtilityFigures]  # under the name of the run's planner
    fidelity: ErrorCurves | None  # None if no episode could be scored
    plausibility: dict[str, BriefKindScores | NoPairs]  # by the kind of violation


class Point(Measures):
    size: float  # a factor, or for noise a multiple of the training data's standard deviation


class ShiftCurve(TypedDict):
    unchanged: float  # the size that changes nothing
    points: list[Point]  # in order of size


ByChange = dict[str, ShiftCurve | NotApplicable]
