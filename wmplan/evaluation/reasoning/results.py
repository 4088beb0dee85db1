"""The result of the axis `reasoning`."""

from typing import NotRequired, TypedDict, final

from wmplan.evaluation.axis import NotApplicable
from wmplan.metrics.intervals import Interval


class QuestionScores(TypedDict):
    questions: int
    accuracy: Interval
    chance: float  # the accuracy of a guess
    human_ceiling: NotRequired[None]  # for Physion-style questions only; we have measured none


class NoQuestions(NotApplicable):
    questions: int  # always 0
    human_ceiling: NotRequired[None]


class PuzzleScores(TypedDict):
    puzzles: int
    templates: int
    auccess: Interval  # with actions tried in the order of the model's values
    random: Interval  # AUCCESS with actions tried in random order
    above_random: Interval  # the difference of the two, puzzle by puzzle


class NoPuzzles(NotApplicable):
    puzzles: int  # always 0


@final
class ReasoningScores(TypedDict):
    physion_style: QuestionScores | NoQuestions
    phyre_style: dict[str, PuzzleScores | NoPuzzles]  # "within" and "across"
    clevrer_style: dict[str, QuestionScores | NoQuestions]  # by the kind of question
