"""Refusals before a run starts or resumes, and warnings after it."""

import re
from contextlib import closing
from typing import Any

import msgspec
import numpy as np

from wmplan.core.errors import InputError
from wmplan.core.spec import Spec
from wmplan.data.replay import row_bytes
from wmplan.envs.gym_lanes import InfoKeys
from wmplan.experiment import assembly, memory, progress
from wmplan.experiment.config import Config, EnvConfig
from wmplan.experiment.settings import differences, load_config
from wmplan.experiment.worlds import Data, World
from wmplan.runs.checkpoints import Checkpoint
from wmplan.runs.folder import FORMAT, RunFolder, check_format
from wmplan.training.trainer import UPDATES_PER_CALL, Trainer

_MAY_CHANGE_ON_RESUME = (
    *("description", "train.env_steps", "train.checkpoint_every", "train.keep_checkpoints"),
    *("eval.episodes", "eval.pairs", "eval.questions", "eval.puzzles", "log.", "shift.", "qualify."),
    *("roles.", "video.", "data.updates", "data.source"),  # the data itself is checked by its digest
)
# These only choose the key that a warning gives as its example.
_LIKELY_KEYS = {
    "success": r"succe|goal|solved|arriv|reached|complete|^won$",
    "collision": r"crash|colli|^costs?$|^hits?$|^contacts?$|violat",
    "clearance": r"clear|gap|dist",
}
_MOST_KEYS_LISTED = 30


class _EnvironmentFile(msgspec.Struct):
    format: int
    starts: list[dict[str, Any]] = []


def earlier_starts(folder: RunFolder) -> tuple[list[dict[str, Any]], list[str]]:
    """The entries of environment.json, and warnings. No result depends on it, so damage stops nothing."""
    if (content := folder.read_bytes("environment.json")) is None:
        return [], []
    try:
        file = msgspec.json.decode(content, type=_EnvironmentFile)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return [], ["environment.json was damaged and has been rewritten. It lacks the run's earlier starts."]
    check_format(folder.path / "environment.json", file.format, FORMAT)
    return file.starts, []


def check_env_before_offline_training(world: World) -> None:
    """An offline run first uses its env after training, so a separate copy takes one step now."""
    if world.data and world.has_env and not world.task_env:
        with closing(world.lanes()) as lanes:
            lanes.reset(0, 0)
            lanes.step([0], np.zeros((1, world.spec.actions.size), np.float32))


def as_toml(config: Config) -> str:
    try:
        return msgspec.toml.encode(config).decode()
    except TypeError as error:
        raise InputError(f"The config holds a value that TOML cannot store: {error}") from None


def check_memory(config: Config, spec: Spec, quiet: bool = True) -> None:
    memory.check(config, spec)
    needed = config.train.capacity * row_bytes(spec)
    if needed > 1e9:
        progress.notice(f"Replay may take up to {needed / 1e9:.1f} GB.", quiet)


def check_same_experiment(folder: RunFolder, config: Config) -> None:
    if not folder.config.exists():
        return
    changed = differences(assembly.resolve(load_config(folder.config)), config)
    refused = [
        f"{key} was {a!r} and is now {b!r}"
        for key, (a, b) in changed.items()
        if not key.startswith(_MAY_CHANGE_ON_RESUME)
    ]
    if refused:
        more = f", and {len(refused) - 4} more" if len(refused) > 4 else ""
        raise InputError(
            f"{folder.path} holds a different experiment: {'; '.join(refused[:4])}{more}. "
            "Choose another --out."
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


def check_same_data(checkpoint: Checkpoint, data: Data | None) -> None:
    if checkpoint.record.get("data") != (data and data.about["digest"]):
        raise InputError(
            f"{checkpoint.path} was trained on other data than data.source now gives. Name the same dataset, "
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


def warnings(
    config: Config, trainer: Trainer, utility: dict[str, Any], world: World | None = None
) -> list[str]:
    seen = {
        "success": utility["success"] is not None,
        "collision": utility["collision"] is not None,
        "clearance": bool(config.data.source) or trainer.moments.clearance.seen > 0,
    }
    found = signal_warnings(config.env, seen, set(world.notes.info_keys) if world else set())
    if trainer.counts.diverged_episodes or utility["diverged"]:
        found.append(
            f"The simulation diverged in {trainer.counts.diverged_episodes} training episodes, which were "
            f"not trained on, and in {utility['diverged']} evaluation episodes, which count as failures."
        )
    return found + (_about(config.env, world) if world else [])


def signal_warnings(config: EnvConfig, measured: dict[str, bool], info_keys: set[str]) -> list[str]:
    """For each signal that is not measured, lists the keys of `info` that could stand for it."""
    named = {signal: getattr(config, f"{signal}_key") for signal in measured}
    sought = {signal: (key,) if key else getattr(InfoKeys(), signal) for signal, key in named.items()}
    unused = sorted(info_keys.difference(*sought.values()))
    found = []
    for signal in (signal for signal in measured if not measured[signal]):
        hint = _key_hint(signal, unused) if unused else ""
        if named[signal]:
            cause = f"env.{signal}_key is {named[signal]!r}, which info never held"
            found.append(f"{cause}, so {signal} is not measured.{hint}")
        elif hint and sought[signal]:
            cause = f"The env's info never held {' or '.join(map(repr, sought[signal]))}"
            found.append(f"{cause}, so {signal} is not measured.{hint}")
    return sorted(found, key=lambda text: not text.startswith("env."))  # a wrong setting comes first


def _key_hint(signal: str, keys: list[str]) -> str:
    likely = [key for key in keys if re.search(_LIKELY_KEYS[signal], key.lower())]
    listed = ", ".join(map(repr, [*likely, *(key for key in keys if key not in likely)][:_MOST_KEYS_LISTED]))
    more = f" and {len(keys) - _MOST_KEYS_LISTED} more" if len(keys) > _MOST_KEYS_LISTED else ""
    example = likely[0] if likely else "KEY"
    return f" It held {listed}{more}. If one of them reports {signal}, use --set env.{signal}_key={example}"


def _about(config: EnvConfig, world: World) -> list[str]:
    found = [*world.warnings, *(world.data.warnings if world.data else [])]
    if world.notes.truncated_at:
        found.append(
            f"env.max_steps is {config.max_steps}, but the env's own code truncated episodes as early as "
            f"step {min(world.notes.truncated_at)}. If that is a time limit, raise it in the env."
        )
    if world.task_env and not world.task_env.task.has_goal:
        found.append("This scene has no goal, so its utility figures describe the scene and not the model.")
    return found
