"""The axis `reasoning`."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from wmplan.evaluation.axis import NO_SIMULATOR, Axis, Context, Table
from wmplan.evaluation.reasoning import puzzles, questions, report
from wmplan.evaluation.reasoning.probe import ModelProbe

Tests = dict[str, Any]


@dataclass(frozen=True)
class Reasoning(Axis[Tests]):
    """Questions and puzzles in the style of Physion, PHYRE and CLEVRER."""

    name: ClassVar[str] = "reasoning"
    rates: ClassVar[tuple[str, ...]] = (
        "physion_style.accuracy",
        *(
            f"phyre_style.{split}.{score}"
            for split in ("within", "across")
            for score in ("auccess", "above_random")
        ),
        *(
            f"clevrer_style.{kind}.accuracy"
            for kind in ("descriptive", "predictive", "explanatory", "counterfactual")
        ),
    )
    numbers: ClassVar[tuple[str, ...]] = ()

    def score(self, context: Context) -> Tests:
        config, make_simulator = context.config, context.environment.make_simulator
        if make_simulator is None:
            return {"not_applicable": NO_SIMULATOR}
        first, second, third = np.random.default_rng(config.seed).spawn(3)
        with closing(make_simulator()) as simulator:
            probe = ModelProbe(simulator, context.model, context.params, config.objective)
            return {
                "physion_style": questions.contact(probe, first, config.eval.questions),
                "phyre_style": puzzles.puzzles(probe, second, config.eval.puzzles),
                "clevrer_style": questions.questions(probe, third, config.eval.questions),
            }

    def tables(self, result: Tests) -> list[Table]:
        return report.tables(result)
