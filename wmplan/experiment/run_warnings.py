"""The warnings in a run's summary."""

import re

from wmplan.config.schema import Config
from wmplan.envs.config import EnvConfig
from wmplan.envs.environment import Environment
from wmplan.envs.gym.vector import InfoKeys
from wmplan.evaluation.utility.scores import UtilityFigures
from wmplan.evaluation.verdict.safety import LIKELY_FLAG, NO_FLAG
from wmplan.experiment.learning import is_interleaved
from wmplan.training.loop import Trainer

# These patterns only choose which key of `info` a warning suggests.
_LIKELY_KEYS = {
    "success": r"succe|goal|solved|arriv|reached|complete|^won$",
    "collision": LIKELY_FLAG,
    "clearance": r"clear|gap|dist",
    "cost": r"cost",
}
MAX_KEYS_LISTED = 30


def run_warnings(
    config: Config, trainer: Trainer, utility: UtilityFigures, environment: Environment
) -> list[str]:
    seen = {
        "success": utility["success"] is not None,
        "collision": utility["collision"] is not None,
        "clearance": bool(config.data.source) or trainer.moments.clearance.seen > 0,
        "cost": utility["cost"] is not None,
    }
    found = signal_warnings(config.env, seen, set(environment.notes.info_keys))
    if trainer.counts.diverged_episodes or utility["diverged"]:
        found.append(
            f"The simulation diverged in {trainer.counts.diverged_episodes} training episodes, which were "
            f"not trained on, and in {utility['diverged']} evaluation episodes, which count as failures."
        )
    if config.train.interleaved and not config.data.source and not is_interleaved(config):
        found.append("train.reckless and train.elite_replay act on whole episodes, so it trained in rounds.")
    if not trainer.counts.updates:
        found.append("The model is untrained: the run ended before its first update. Raise train.env_steps.")
    return [*found, *trainer.collector.warnings, *environment_warnings(config.env, environment)]


def signal_warnings(config: EnvConfig, measured: dict[str, bool], info_keys: set[str]) -> list[str]:
    """For each signal that is not measured, lists the keys of `info` that might report it."""
    named = {signal: getattr(config, f"{signal}_key") for signal in measured}
    sought = {signal: (key,) if key else getattr(InfoKeys(), signal) for signal, key in named.items()}
    unused = sorted(info_keys.difference(*sought.values()))
    found = []
    for signal in (signal for signal in measured if not measured[signal] and named[signal] != NO_FLAG):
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
    listed = ", ".join(map(repr, [*likely, *(key for key in keys if key not in likely)][:MAX_KEYS_LISTED]))
    more = f" and {len(keys) - MAX_KEYS_LISTED} more" if len(keys) > MAX_KEYS_LISTED else ""
    example = likely[0] if likely else "KEY"
    return f" It held {listed}{more}. If one of them reports {signal}, use --set env.{signal}_key={example}"


def environment_warnings(config: EnvConfig, environment: Environment) -> list[str]:
    found = [*environment.warnings, *(environment.data.warnings if environment.data else [])]
    found += sorted(environment.notes.warnings)
    if environment.notes.truncated_at:
        found.append(
            f"env.max_steps is {config.max_steps}, but the env's own code truncated episodes as early as "
            f"step {min(environment.notes.truncated_at)}. If that is a time limit, raise it in the env."
        )
    if environment.task_env and not environment.task_env.task.has_goal:
        found.append("This scene has no goal, so its utility figures describe the scene and not the model.")
    return found
