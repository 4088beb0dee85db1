"""Plausibility and reasoning, put together for a run's env."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np

from wmplan.core.episode import Episode
from wmplan.core.protocols import Params, WorldModel
from wmplan.envs.tasks.ball import Ball
from wmplan.evaluation.plausibility import edited, scores, staged, thrown
from wmplan.evaluation.plausibility.clips import KINDS
from wmplan.evaluation.plausibility.surprise import Watcher
from wmplan.evaluation.reasoning import puzzles, questions
from wmplan.evaluation.reasoning.witness import Witness
from wmplan.experiment.config import Config
from wmplan.experiment.worlds import World

NO_SIMULATOR = "it needs the simulator of a MuJoCo task"


def plausibility(
    config: Config,
    world: World,
    watcher: Watcher,
    params: Params,
    episodes: Sequence[Episode],
    noise: Any = None,
) -> dict[str, Any]:
    """`episodes` are held out, and are used only where there is no simulator to stage clips in."""
    rest = watcher, params, config.seed, config.eval.pairs, noise
    if world.stage is None:
        return scores.plausibility({**dict.fromkeys(KINDS, NO_SIMULATOR), **edited.makers(episodes)}, *rest)
    with closing(world.stage()) as stage:
        return scores.plausibility((thrown if isinstance(stage.task, Ball) else staged).makers(stage), *rest)


def reasoning(config: Config, world: World, model: WorldModel, params: Params) -> dict[str, Any]:
    if world.stage is None:
        return {"not_applicable": NO_SIMULATOR}
    first, second, third = np.random.default_rng(config.seed).spawn(3)
    with closing(world.stage()) as stage:
        witness, count = Witness(stage, model, params, config.objective), config.eval.questions
        return {
            "physion_style": questions.contact(witness, first, count),
            "phyre_style": puzzles.puzzles(witness, second, config.eval.puzzles),
            "clevrer_style": questions.questions(witness, third, count),
        }
