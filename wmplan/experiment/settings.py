"""From an experiment's name or file, and `--set` overrides, to a validated `Config`."""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, reduce
from pathlib import Path
from typing import Any

import msgspec

from wmplan import catalog
from wmplan.core.errors import InputError, unknown
from wmplan.experiment.config import Config, EnvConfig

Overrides = Sequence[str] | Mapping[str, Any]  # ["env.id=merge"] or {"env.id": "merge"}
MAX_DEPTH = 16
_OPEN_ENDED = r"(models|planners|env\.kwargs|qualify\.at_least|qualify\.at_most|video\.judges)(\.|$)"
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
    if is_sweep(experiment):
        raise InputError(f"{experiment} is a sweep. Start it with: wmplan sweep {experiment} --out DIR")
    table = read_experiment(experiment)
    table.pop("slurm", None)  # for a sweep over this experiment
    return from_table(merge(table, nested(overrides)) | ({} if seed is None else {"seed": seed}))


def is_sweep(experiment: str | Path) -> bool:
    return str(experiment) in catalog.files("experiments/sweeps") or "sweep" in read_experiment(experiment)


def read_experiment(experiment: str | Path) -> dict[str, Any]:
    return catalog.read_toml(_find("experiment", "experiments", str(experiment)))


def read_preset(preset: Any) -> dict[str, Any]:
    return catalog.read_toml(_find("agent preset", "agents", str(preset)))


def from_table(table: dict[str, Any]) -> Config:
    if "study" in table:
        raise InputError("This is a study of many models. Start it with `wmplan run`.")
    base = read_preset(table["preset"]) if "preset" in table else {}
    return _validate(merge(base, {key: value for key, value in table.items() if key != "preset"}))


def inherited_keys(*sources: dict[str, Any]) -> frozenset[str]:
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
def _shipped_tables() -> list[dict[str, Any]]:
    paths = [path for folder in ("agents", "experiments") for path in catalog.files(folder).values()]
    files = [_settings(catalog.read_toml(path)) for path in paths]
    return files + [model for file in files for model in file.get("study", {}).get("models", {}).values()]


def _settings(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key not in ("description", "slurm")}


def load_env_config(table: dict[str, Any]) -> EnvConfig:
    return _validate({"env": table}).env


def with_overrides(config: Config, overrides: Overrides) -> Config:
    return _validate(merge(msgspec.to_builtins(config), nested(overrides)))


def differences(a: Config, b: Config) -> dict[str, tuple[Any, Any]]:
    """Both values of each dotted key in which two configs differ."""
    first, second = (dict(leaves(msgspec.to_builtins(config))) for config in (a, b))
    return {
        key: (first.get(key), second.get(key)) for key in first | second if first.get(key) != second.get(key)
    }


def merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merge(merged[key], value) if both_tables else value
    return merged


def convert(value: Any, kind: Any, name: str = "") -> Any:
    """Lenient about spelling (1e5 for a count, "True" for true) and strict about meaning."""
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$")
        key = (name + where.removesuffix("`")).strip(".")
        if problem.startswith("Invalid enum value"):
            problem += " (docs/configuration.md lists the choices)"
        raise InputError(f"Bad value for {key}: {problem}.") from None


def _find(what: str, folder: str, name: str) -> Path:
    shipped = catalog.files(folder)
    if name in shipped:
        return shipped[name]
    if Path(name).is_file() or name.endswith(".toml"):
        return Path(name)
    raise unknown(what, name, shipped)


def _validate(raw: dict[str, Any]) -> Config:
    known = dict(leaves(msgspec.to_builtins(Config()))) | {
        "preset": "",
        "qualify.at_least": {},
        "qualify.at_most": {},
    }
    tables = {key.partition(".")[0] for key in known if "." in key}
    for key, _ in leaves(raw):
        open_ended = re.match(_OPEN_ENDED, key)
        if key not in known and key not in tables and not open_ended:
            raise unknown("key", key, known, list_choices=False)
    return convert(raw, Config)


def leaves(table: dict[str, Any], prefix: str = "", depth: int = 1) -> Iterator[tuple[str, Any]]:
    if depth > MAX_DEPTH:
        raise InputError(f"The key {prefix[:60]}... is nested more than {MAX_DEPTH} deep.")
    for key, value in table.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{key}.", depth + 1)
        else:
            yield prefix + key, value


def nested(overrides: Overrides) -> dict[str, Any]:
    if isinstance(overrides, Mapping):
        pairs = list(overrides.items())
    else:
        pairs = [_parse(text) for text in ([overrides] if isinstance(overrides, str) else overrides)]
    nested: dict[str, Any] = {}
    for key, value in pairs:
        parts = [quoted or bare for quoted, bare in re.findall(r'"([^"]+)"|([^.]+)', key)]
        if not 0 < len(parts) <= MAX_DEPTH:
            raise InputError(f"The key {key[:60]!r} must have between 1 and {MAX_DEPTH} parts.")
        for part in reversed(parts):
            value = {part: value}
        nested = merge(nested, value)
    return nested


def _parse(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, such as train.env_steps=10000, not {text!r}.")
    return key, parse_value(value)


def parse_value(text: str) -> Any:
    """A value is read as TOML, and is plain text if it is not TOML."""
    try:
        return tomllib.loads(f"value = {text.lower() if text.lower() in ('true', 'false') else text}")[
            "value"
        ]
    except (tomllib.TOMLDecodeError, RecursionError):
        return text


def listed(items: str | Sequence[Any] | None) -> list[str]:
    """ "a, b" or ["a", "b"] as a list without blanks or repeats."""
    parts = items.split(",") if isinstance(items, str) else items or ()
    return list(dict.fromkeys(text for part in parts if (text := str(part).strip())))
