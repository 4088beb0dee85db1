"""Applies an experiment's `[with_collisions]` table where the env turns out to report collisions."""

from typing import NamedTuple

import msgspec
import numpy as np

from wmplan.config.loading import WITH_COLLISIONS, from_table, load_config
from wmplan.config.schema import Config
from wmplan.core.options import Count
from wmplan.core.tables import RawTable, convert, merge
from wmplan.envs.registry import make_environment
from wmplan.experiment import assembly, checks
from wmplan.runs.folder import RunFolder

_IN_AGENT_STEPS = {
    "train": ("env_steps", "random_steps", "round_steps", "checkpoint_every"),
    "eval": ("every",),
}


class Timescale(msgspec.Struct, frozen=True):
    """Sets `env.action_repeat`, so that a plan covers a fixed share of an episode."""

    decisions: Count = 40  # in an episode
    longest_repeat: Count = 6

    def repeat(self, max_steps: int, discrete: bool) -> int:
        if discrete:  # a repeated move on a grid would skip cells
            return 1
        return min(max(round(max_steps / self.decisions), 1), self.longest_repeat)


class Defaults(NamedTuple):
    table: RawTable  # in the place of the experiment's
    trial_steps: int = 0  # env steps that it took to choose
    notice: str = ""


def choose(experiment: RawTable, given: RawTable, folder: RunFolder | None = None) -> Defaults:
    """`given` holds the user's overrides. A run in `folder` that began without the table keeps its model."""
    if WITH_COLLISIONS not in experiment:
        return Defaults(experiment)
    plain = from_table(merge(experiment, given))
    if _needs_own_model(plain, given):
        return Defaults(experiment)
    environment = make_environment(plain.env, on_host=True, probed=False)
    step = checks.trial_step(environment)
    began_plain = (
        folder and folder.config.exists() and load_config(folder.config).model.kind == plain.model.kind
    )
    if began_plain or not (plain.env.collision_key or plain.env.cost_key or np.isfinite(step.cost)):
        return Defaults(experiment, trial_steps=1)

    changes = convert(experiment[WITH_COLLISIONS], dict, WITH_COLLISIONS)
    spec = environment.spec
    repeat = convert(changes, Timescale, WITH_COLLISIONS).repeat(spec.max_steps, spec.actions.discrete)
    if "action_repeat" in given.get("env", {}):
        repeat = plain.env.action_repeat
    changes = {key: value for key, value in changes.items() if key not in Timescale.__struct_fields__}
    scaled = msgspec.to_builtins(from_table(merge(experiment, changes)))
    for name, keys in _IN_AGENT_STEPS.items():
        changes = merge(changes, {name: {key: repeat * scaled[name][key] for key in keys}})
    notice = (
        f"The env reports collisions, so [{WITH_COLLISIONS}] applies, with env.action_repeat={repeat}. "
        "config.toml has every setting."
    )
    return Defaults(merge(merge(experiment, changes), {"env": {"action_repeat": repeat}}), 1, notice)


def _needs_own_model(config: Config, given: RawTable) -> bool:
    """Skip these defaults if the user chose or tuned a model, or if the run needs another than theirs."""
    chosen = {"preset", "models"} & given.keys() or "kind" in given.get("model", {})
    return bool(chosen or assembly.has_actor(config) or config.env.pixels or config.data.source)
