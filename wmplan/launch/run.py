"""`wmplan run`: an experiment file is either one run or a study of many."""

import time
from pathlib import Path

from wmplan.config.loading import inherited_keys, is_sweep, load_config, read_experiment
from wmplan.config.overrides import Overrides, nested
from wmplan.core import machine
from wmplan.core.objects import accepting_objects
from wmplan.experiment.results import Summary
from wmplan.experiment.run import run_experiment
from wmplan.launch.study.command import study
from wmplan.launch.study.results import StudyResult


def run(
    experiment: str | Path,
    out: str | Path | None = None,
    seed: int | None = None,
    overrides: Overrides = (),
    *,
    quiet: bool = False,
) -> Summary | StudyResult:
    """Runs or resumes an experiment in the folder `out`, and returns its summary, or that of a study."""
    started, stem = time.monotonic(), Path(experiment).stem
    machine.configure_jax()
    if not is_sweep(experiment) and "study" in (file := read_experiment(experiment)):
        return study(stem, file, out, seed, overrides, quiet)
    with accepting_objects():
        config = load_config(experiment, overrides, seed)
        inherited = inherited_keys(read_experiment(experiment), nested(overrides))
        return run_experiment(config, stem, out, inherited, started, quiet)
