"""`wmplan evaluate`: scores a trained run again."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from wmplan.core.errors import unknown
from wmplan.core.seeds import Stream
from wmplan.evaluation import utility
from wmplan.evaluation.forecaster import Forecaster
from wmplan.experiment import assembly, progress
from wmplan.experiment.scoring import Scorer
from wmplan.experiment.settings import Overrides, listed
from wmplan.experiment.stored import open_run

AXES = ("fidelity", "utility")


def evaluate(
    run: str | Path,
    axes: str | Sequence[str] | None = None,
    episodes: int | None = None,
    overrides: Overrides = (),
    *,
    quiet: bool = False,
) -> dict[str, Any]:
    """Returns one key for each axis. The run folder is left as it is."""
    chosen = listed(axes) or AXES
    for axis in chosen:
        if axis not in AXES:
            raise unknown("axis", axis, AXES)
    stored = open_run(run, overrides, {} if episodes is None else {"eval.episodes": episodes})
    config, world, name = stored.config, stored.world(), stored.config.agent.planner
    agent = assembly.make_agent(config, world, stored.model, name)
    with closing(world.lanes()) as lanes, progress.bar("Evaluating", config.eval.episodes, quiet) as advance:
        scorer = Scorer(config, world, lanes, agent)
        played = scorer.play(
            stored.params, stored.moments, config.seed, Stream.TEST, config.eval.episodes, advance
        )
    forecaster = Forecaster(stored.model, stored.spec.image)
    scores = {
        "utility": lambda: {name: utility.summarise([played.rows])},
        "fidelity": lambda: scorer.fidelity(forecaster, stored.params, stored.moments, played),
    }
    return {axis: scores[axis]() for axis in chosen}
