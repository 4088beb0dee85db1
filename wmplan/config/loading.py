"""From an experiment's name or file, and `--set` overrides, to a validated `Config`."""

import re
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from wmplan import catalog, registry
from wmplan.config.overrides import Overrides, listed, nested
from wmplan.config.schema import Config, ModelConfig, as_table
from wmplan.core.errors import InputError, unknown
from wmplan.core.tables import RawTable, convert, leaves, merge, subtable
from wmplan.envs.config import EnvConfig
from wmplan.envs.goals.config import GoalConfig
from wmplan.runs.migrations import configs

_CONDITIONAL = ("with_pixels", "with_states")
_OPEN_ENDED = r"(models|planners|axes|env\.kwargs|qualify\.at_least|qualify\.at_most|video\.judges)(\.|$)"


def load_config(experiment: str | Path, overrides: Overrides = (), seed: int | None = None) -> Config:
    """Later sources win: the defaults, the agent preset, the experiment, the overrides, the seed."""
    return from_table(merge(read_run_table(experiment), given_table(overrides, seed)))


def read_run_table(experiment: str | Path) -> RawTable:
    table = read_experiment(experiment)
    if "sweep" in table:
        raise InputError(f"{experiment} is a sweep. Start it with: wmplan sweep {experiment} --out DIR")
    table.pop("slurm", None)  # for a sweep over this experiment
    return table


def given_table(overrides: Overrides, seed: int | None) -> RawTable:
    given = nested(overrides)
    for name in given.keys() & _CONDITIONAL:
        raise InputError(f"Set the key itself, without {name}. before it: --set wins over that table.")
    return given | ({} if seed is None else {"seed": seed})


def read_experiment(experiment: str | Path) -> RawTable:
    return configs.upgrade_experiment(_experiment_file(experiment), _preset_file, _experiment_file)


def read_preset(preset: Any) -> RawTable:
    return configs.upgrade_preset(_preset_file(preset))


def from_table(table: RawTable) -> Config:
    if "study" in table:
        raise InputError("This is a study of many models. Start it with `wmplan run`.")
    merged = _with_preset(table)
    return _validate({key: value for key, value in merged.items() if key not in ("preset", *_CONDITIONAL)})


def for_observations(table: RawTable, pixels: bool) -> RawTable:
    """Adds the settings of a file's [with_pixels] or [with_states] to its others."""
    name = "with_pixels" if pixels else "with_states"
    return merge(convert(table.get(name, {}), dict, name), table)


def model_kind(table: RawTable) -> str:
    return str(subtable(_with_preset(table), "model").get("kind", ModelConfig().kind))


def load_env_config(table: RawTable) -> EnvConfig:
    return _validate({"env": table}).env


def with_overrides(config: Config, overrides: Overrides) -> Config:
    return _validate(merge(as_table(config), nested(overrides)))


def _with_preset(table: RawTable) -> RawTable:
    preset = read_preset(table["preset"]) if "preset" in table else {}
    pixels = convert(subtable(merge(preset, table), "env").get("pixels", False), bool, "env.pixels")
    return merge(for_observations(preset, pixels), for_observations(table, pixels))


def _experiment_file(name: Any) -> RawTable:
    shipped = catalog.files("experiments") | catalog.files("experiments/sweeps")
    return _read_file("experiment", str(name), shipped)


def _preset_file(name: Any) -> RawTable:
    return _read_file("agent preset", str(name), catalog.files("agents"))


def _read_file(what: str, name: str, shipped: dict[str, Path]) -> RawTable:
    if name in shipped or Path(name).is_file() or name.endswith(".toml"):
        return catalog.read_toml(shipped.get(name, Path(name)))
    raise unknown(what, name, shipped)


def _validate(raw: RawTable) -> Config:
    """A file gives each built-in axis a table of its own. A `Config` has them all in `axes`."""
    axes = [axis for axis in registry.BUILT_IN["axis"] if axis not in Config.__struct_fields__]
    known = dict(leaves(as_table(Config()))) | dict.fromkeys(
        ["preset", "objective.cost_budget", "objective.actor_value", "qualify.at_least", "qualify.at_most"]
    )
    known |= dict.fromkeys(f"goals.{name}" for name in GoalConfig.__struct_fields__)
    known |= dict(leaves({axis: registry.axis_settings(axis, {}) for axis in axes}))
    tables = {key.partition(".")[0] for key in known if "." in key}
    for key, _ in leaves(raw):
        if key not in known and key not in tables and not re.match(_OPEN_ENDED, key):
            raise unknown("key", key, known, list_choices=False)
    config: Config = convert({key: value for key, value in raw.items() if key not in axes}, Config)
    for axis in config.axes.keys() & axes:
        raise InputError(f"The settings of {axis} are written {axis}.KEY, not axes.{axis}.KEY.")
    built_in = {axis: registry.axis_settings(axis, convert(raw.get(axis, {}), dict, axis)) for axis in axes}
    return replace(
        config, axes=built_in | config.axes, eval=replace(config.eval, axes=listed(config.eval.axes))
    )
