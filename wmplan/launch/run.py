"""`wmplan run`: an experiment file is either one run or a study of many."""

import time
from pathlib import Path

from wmplan.config.loading import given_table, read_experiment, read_run_table
from wmplan.config.overrides import Overrides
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
    machine.configure_jax(trains=True)
    if "study" in (file := read_experiment(experiment)):
        return study(stem, file, out, seed, overrides, quiet)
    with accepting_objects():
        table, given = read_run_table(experiment), given_table(overrides, seed)
        return run_experiment(table, given, stem, out, started, quiet)
