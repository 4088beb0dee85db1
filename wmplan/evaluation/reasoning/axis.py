"""The axis `reasoning`."""

from contextlib import closing
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from wmplan.evaluation.axis import NO_SIMULATOR, Axis, Context, NotApplicable, Table
from wmplan.evaluation.reasoning import puzzles, questions, report
from wmplan.evaluation.reasoning.probe import ModelProbe
from wmplan.evaluation.reasoning.results import ReasoningScores


@dataclass(frozen=True)
class Reasoning(Axis[ReasoningScores | NotApplicable]):
    """Questions and puzzles in the style of Physion, PHYRE and CLEVRER."""

    name: ClassVar[str] = "reasoning"
    rates: ClassVar[tuple[str, ...]] = (
        "physion_style.accuracy",
        *(
            f"phyre_style.{split}.{score}"
            for split in ("within", "across")
            for score in ("auccess", "above_random")
        ),
        *(f"clevrer_style.{kind}.accuracy" for kind in questions.KINDS),
    )
    numbers: ClassVar[tuple[str, ...]] = ()

    def score(self, context: Context) -> ReasoningScores | NotApplicable:
        config, make_simulator = context.config, context.environment.make_simulator
        if make_simulator is None:
            return {"not_applicable": NO_SIMULATOR}
        contact_rng, puzzle_rng, question_rng = np.random.default_rng(config.seed).spawn(3)
        with closing(make_simulator()) as simulator:
            probe = ModelProbe(simulator, context.model, context.params, config.objective)
            return {
                "physion_style": questions.contact(probe, contact_rng, config.eval.questions),
                "phyre_style": puzzles.puzzles(probe, puzzle_rng, config.eval.puzzles),
                "clevrer_style": questions.questions(probe, question_rng, config.eval.questions),
            }

    def tables(self, result: ReasoningScores | NotApplicable) -> list[Table]:
        return report.tables(result)
