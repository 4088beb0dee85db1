"""The axis `plausibility`."""

from contextlib import closing
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from jaxtyping import Float

from wmplan.core import optional
from wmplan.envs.mujoco.scenes import SceneSimulator
from wmplan.envs.tasks.ball import Ball
from wmplan.evaluation.axis import NO_SIMULATOR, Axis, Context, Drawing, Table
from wmplan.evaluation.forecaster import NO_DECODER
from wmplan.evaluation.plausibility import ball, edited, report, simulated
from wmplan.evaluation.plausibility.clips import EDITS, KINDS, Maker
from wmplan.evaluation.plausibility.pixel_rules import pixel_rules
from wmplan.evaluation.plausibility.rules import state_rules
from wmplan.evaluation.plausibility.scores import ByKind, plausibility
from wmplan.evaluation.plausibility.surprise import SurpriseScorer
from wmplan.report.cells import NOT_MEASURED, applicable, title

_KINDS = (*KINDS, *EDITS, "solidity_*")  # the last matches solidity for each kind of obstacle


def simulated_makers(simulator: SceneSimulator) -> dict[str, Maker | str]:
    return (ball if isinstance(simulator.task, Ball) else simulated).makers(simulator)


def violations(
    context: Context, scorer: SurpriseScorer, noise: Float[np.ndarray, " o"] | None = None
) -> ByKind:
    """The clips are simulated in a MuJoCo task, and otherwise edited from the held-out episodes."""

    def score(makers: dict[str, Maker | str]) -> ByKind:
        config, env, image = context.config, context.environment.task_env, context.environment.spec.image
        repeat, rules = config.env.action_repeat, {}
        if env:
            rules = pixel_rules(env, repeat, image) if image else state_rules(env, repeat)
        return plausibility(makers, scorer, context.params, config.seed, config.eval.pairs, noise, rules)

    if not (context.forecaster.decodes or optional.surprise(context.model)):
        return score(dict.fromkeys([*KINDS, *EDITS], NO_DECODER))
    if context.environment.make_simulator is None:
        return score({**dict.fromkeys(KINDS, NO_SIMULATOR), **edited.makers(context.held_out)})
    with closing(context.environment.make_simulator()) as simulator:
        return score(simulated_makers(simulator))


@dataclass(frozen=True)
class Plausibility(Axis[ByKind]):
    """Whether impossible events surprise the model more than matched possible ones."""

    name: ClassVar[str] = "plausibility"
    rates: ClassVar[tuple[str, ...]] = tuple(
        f"{kind}.{score}" for kind in _KINDS for score in ("pairwise_acc", "abs_auroc")
    )
    numbers: ClassVar[tuple[str, ...]] = tuple(f"{kind}.mean_margin" for kind in _KINDS)

    def score(self, context: Context) -> ByKind:
        return violations(context, SurpriseScorer(context.model, bool(context.environment.spec.image)))

    def tables(self, result: ByKind) -> list[Table]:
        return report.tables(result)

    def figures(self, result: ByKind) -> list[Drawing]:
        caption = "Medians and quartiles over pairs. The clips of a pair are identical up to the grey line."
        return [Drawing("Surprise over time", caption, report.surprise_over_time(result), folded=True)]

    def headline(self, result: ByKind) -> list[str]:
        lines = [f"{title(kind)} AUROC: {own['abs_auroc']:.2f}" for kind, own in applicable(result).items()]
        return lines or [NOT_MEASURED]
