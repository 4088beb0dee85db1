"""`wmplan run`: an experiment file is either one run or a study of many."""

import time
from pathlib import Path
from typing import Any

from wmplan.config.loading import given_table, read_experiment, read_run_table
from wmplan.config.overrides import Overrides, named, nested
from wmplan.core import machine
from wmplan.core.errors import InputError
from wmplan.core.objects import accepting_objects
from wmplan.core.tables import RawTable, merge, subtable
from wmplan.envs.registry import env_id
from wmplan.experiment.results import Summary
from wmplan.experiment.run import run_experiment
from wmplan.launch.study.command import study
from wmplan.launch.study.results import StudyResult


def run(
    experiment: str | Path | None = None,
    out: str | Path | None = None,
    seed: int | None = None,
    overrides: Overrides = (),
    *,
    env: Any = None,
    quiet: bool = False,
) -> Summary | StudyResult:
    """Runs or resumes an experiment in the folder `out`, and returns its summary, or that of a study.

    Without an `experiment`, it trains the default agent. `env` sets env.id: it is an id, or a class or
    function that makes the env.
    """
    started = time.monotonic()
    machine.configure_jax(trains=True)
    with accepting_objects():
        changes = _with_env(nested(overrides), env)
        if experiment is None and "id" not in subtable(changes, "env"):
            raise InputError("Name an env or an experiment, as in: wmplan run --env Pendulum-v1")
        experiment = experiment or "default"
        stem = Path(experiment).stem
        if "study" in (file := read_experiment(experiment)):
            return study(stem, file, out, seed, changes, quiet)
        table = read_run_table(experiment)
        return run_experiment(table, given_table(changes, seed), stem, out, started, quiet)


def _with_env(changes: RawTable, env: Any) -> RawTable:
    if env is None:
        return changes
    if "id" in subtable(changes, "env"):
        raise InputError("--env and --set env.id both name the env. Leave one out.")
    return merge(changes, {"env": {"id": env_id(named(env))}})
