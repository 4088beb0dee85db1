"""Checks made before a run starts or resumes."""

from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np

from wmplan.agents.multiplier import no_cost
from wmplan.config.loading import load_config
from wmplan.config.rules import differences
from wmplan.config.schema import Config, as_table
from wmplan.core.episode import Step
from wmplan.core.errors import InputError
from wmplan.core.options import Rule
from wmplan.core.spec import Spec
from wmplan.core.tables import RawTable
from wmplan.envs.environment import Data, Environment
from wmplan.experiment import assembly
from wmplan.experiment.advice import how_to_resume
from wmplan.runs.checkpoints import Checkpoint
from wmplan.runs.folder import FORMAT, RunFolder
from wmplan.runs.migrations import check_format
from wmplan.training.collector import UPDATES_PER_CALL


class _EnvironmentFile(msgspec.Struct):
    format: int
    starts: list[RawTable] = []


def earlier_starts(folder: RunFolder) -> tuple[list[RawTable], list[str]]:
    """The entries of environment.json, and warnings. No result depends on it, so damage stops nothing."""
    if (content := folder.read_bytes("environment.json")) is None:
        return [], []
    try:
        file = msgspec.json.decode(content, type=_EnvironmentFile)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return [], ["environment.json was damaged and has been rewritten. It lacks the run's earlier starts."]
    check_format(folder.path / "environment.json", file.format, FORMAT)
    return file.starts, []


def trial_step(environment: Environment) -> Step:
    """The first step of an episode, in a copy of the env that serves nothing else."""
    with closing(environment.make_envs()) as envs:
        envs.reset(0, 0)
        return envs.step([0], np.zeros((1, environment.spec.actions.size), np.float32))[0]


def check_env_has_cost(config: Config, environment: Environment) -> None:
    """Under a cost budget, so that its lack shows before any training. A step of six values has one."""
    if config.objective.budget is None or config.env.cost_key or not environment.has_env:
        return
    environment.notes.trial_steps += 1
    if np.isnan(trial_step(environment).safety_cost):
        raise no_cost()


def as_toml(config: Config) -> str:
    try:
        return msgspec.toml.encode(as_table(config)).decode()
    except TypeError as error:
        raise InputError(f"The config holds a value that TOML cannot store: {error}") from None


def check_same_experiment(folder: RunFolder, config: Config) -> None:
    if not folder.config.exists():
        return
    stored = assembly.resolve(load_config(folder.config))
    changed = differences(stored, config, unless=Rule.RESUME)
    refused = [f"{key} was {before!r} and is now {after!r}" for key, (before, after) in changed.items()]
    if refused:
        more = f", and {len(refused) - 4} more" if len(refused) > 4 else ""
        raise InputError(
            f"{folder.path} holds a different experiment: {'; '.join(refused[:4])}{more}. "
            f"Choose another --out, or {how_to_resume(folder, stored, changed)}"
        )


def saved_spec(checkpoint: Checkpoint) -> Spec:
    return msgspec.convert(checkpoint.record["spec"], Spec)


def check_same_spaces(checkpoint: Checkpoint, spec: Spec) -> None:
    saved = saved_spec(checkpoint)
    for what, before, now in (
        ("observation", saved.fields, spec.fields),
        ("action", saved.actions, spec.actions),
    ):
        if before != now:
            raise InputError(
                f"The env's {what} space has changed since {checkpoint.path}: {before} is now {now}."
            )


def check_same_data(saved: Path, digest: str | None, data: Data | None) -> None:
    """`digest` is of the data that the checkpoint or run at `saved` was trained on."""
    if digest != (data and data.about["digest"]):
        raise InputError(
            f"{saved} was trained on other data than data.source now gives. Name the same dataset, "
            "or train anew with another --out."
        )


def check_budget_not_spent(checkpoint: Checkpoint, config: Config) -> None:
    key, budget, done = "train.env_steps", config.train.env_steps, checkpoint.record["counts"]["env_steps"]
    if config.data.source:  # updates come in whole calls, so the budget may be overshot a little
        key, budget = "data.updates", config.data.updates
        done = checkpoint.record["counts"]["updates"] - (-budget % UPDATES_PER_CALL)
    if done > budget:
        raise InputError(
            f"{key} is {budget}, but {checkpoint.path} has already taken {done}. "
            "Raise it, or choose another --out."
        )
