"""From an experiment's name or file, and `--set` overrides, to a validated `Config`."""

import re
from functools import cache, reduce
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from wmplan import catalog, registry
from wmplan.config.overrides import Overrides, listed, nested
from wmplan.config.schema import Config, as_table
from wmplan.core.errors import InputError, unknown
from wmplan.core.tables import RawTable, convert, leaves, merge
from wmplan.envs.config import EnvConfig

WITH_COLLISIONS = "with_collisions"  # a table that `wmplan run` and `wmplan sweep` may apply
_OPEN_ENDED = r"(models|planners|axes|env\.kwargs|qualify\.at_least|qualify\.at_most|video\.judges)(\.|$)"
_ALWAYS_STORED = {
    "format",
    "seed",
    "env",
    "model",
    "agent",
    "objective",
    "train",
    "eval",
    "models",
    "planners",
}


def load_config(experiment: str | Path, overrides: Overrides = (), seed: int | None = None) -> Config:
    """Later sources win: the defaults, the agent preset, the experiment, the overrides, the seed."""
    return from_table(merge(read_run_table(experiment), given_table(overrides, seed)))


def read_run_table(experiment: str | Path) -> RawTable:
    if is_sweep(experiment):
        raise InputError(f"{experiment} is a sweep. Start it with: wmplan sweep {experiment} --out DIR")
    table = read_experiment(experiment)
    table.pop("slurm", None)  # for a sweep over this experiment
    return table


def given_table(overrides: Overrides, seed: int | None) -> RawTable:
    given = nested(overrides)
    if WITH_COLLISIONS in given:
        raise InputError(
            f"Set the key itself, without {WITH_COLLISIONS}. before it: --set wins over that table."
        )
    return given | ({} if seed is None else {"seed": seed})


def is_sweep(experiment: str | Path) -> bool:
    return str(experiment) in catalog.files("experiments/sweeps") or "sweep" in read_experiment(experiment)


def read_experiment(experiment: str | Path) -> RawTable:
    return catalog.read_toml(_find("experiment", "experiments", str(experiment)))


def read_preset(preset: Any) -> RawTable:
    return catalog.read_toml(_find("agent preset", "agents", str(preset)))


def from_table(table: RawTable) -> Config:
    if "study" in table:
        raise InputError("This is a study of many models. Start it with `wmplan run`.")
    base = read_preset(table["preset"]) if "preset" in table else {}
    settings = {key: value for key, value in table.items() if key not in ("preset", WITH_COLLISIONS)}
    return _validate(merge(base, settings))


def inherited_keys(*sources: RawTable) -> frozenset[str]:
    """The dotted keys whose values come from shipped files, and not from the user. Later sources win."""
    merged, shipped = reduce(merge, sources), _shipped_tables()
    preset = read_preset(merged["preset"]) if "preset" in merged else {}
    is_inherited: dict[str, bool] = {}
    for source in preset, *sources:
        # A run's config.toml does not say where its values came from, so a shipped value counts as inherited.
        origins = shipped if source.keys() >= _ALWAYS_STORED else [source] * (_settings(source) in shipped)
        values = [leaf for origin in origins for leaf in leaves(origin)]
        is_inherited |= {key: (key, value) in values for key, value in leaves(source)}
    return frozenset(key for key, inherited in is_inherited.items() if inherited)


@cache
def _shipped_tables() -> list[RawTable]:
    paths = [path for folder in ("agents", "experiments") for path in catalog.files(folder).values()]
    files = [_settings(catalog.read_toml(path)) for path in paths]
    return files + [model for file in files for model in file.get("study", {}).get("models", {}).values()]


def _settings(table: RawTable) -> RawTable:
    return {key: value for key, value in table.items() if key not in ("description", "slurm")}


def load_env_config(table: RawTable) -> EnvConfig:
    return _validate({"env": table}).env


def with_overrides(config: Config, overrides: Overrides) -> Config:
    return _validate(merge(as_table(config), nested(overrides)))


def _find(what: str, folder: str, name: str) -> Path:
    shipped = catalog.files(folder)
    if name in shipped:
        return shipped[name]
    if Path(name).is_file() or name.endswith(".toml"):
        return Path(name)
    raise unknown(what, name, shipped)


def _validate(raw: RawTable) -> Config:
    """A file gives each built-in axis a table of its own. A `Config` has them all in `axes`."""
    axes = list(registry.BUILT_IN["axis"])
    known = dict(leaves(as_table(Config()))) | dict.fromkeys(
        ["preset", "objective.cost_budget", "qualify.at_least", "qualify.at_most"]
    )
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
