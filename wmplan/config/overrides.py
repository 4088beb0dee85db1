"""Overrides as users give them: `KEY=VALUE` strings, or a mapping whose values may be Python objects."""

import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, time
from numbers import Number
from os import PathLike
from typing import Any

import numpy as np

from wmplan.core.errors import InputError
from wmplan.core.objects import name_of
from wmplan.core.tables import MAX_DEPTH, RawTable, merge

Overrides = Sequence[str] | Mapping[str, Any]  # ["env.id=merge"] or {"env.id": "merge"}
_PLAIN = str | Number | PathLike | np.generic | np.ndarray | date | time | None


def nested(overrides: Overrides) -> RawTable:
    """As a table like an experiment file's, with each object replaced by its name."""
    if isinstance(overrides, Mapping):
        pairs = list(overrides.items())
    else:
        pairs = [_parse(text) for text in ([overrides] if isinstance(overrides, str) else overrides)]
    table: RawTable = {}
    for key, value in pairs:
        parts = [quoted or bare for quoted, bare in re.findall(r'"([^"]+)"|([^.]+)', key)]
        if not 0 < len(parts) <= MAX_DEPTH:
            raise InputError(f"The key {key[:60]!r} must have between 1 and {MAX_DEPTH} parts.")
        for part in reversed(parts):
            value = {part: value}
        table = merge(table, value)
    return named(table)


def named(value: Any, path: tuple[str, ...] = ()) -> Any:
    """Replaces objects by their names. An env's arguments stay as they are, since the env reads them."""
    if isinstance(value, _PLAIN) or path == ("env", "kwargs") or len(path) > MAX_DEPTH:
        return value
    if isinstance(value, Mapping):
        return {named(key): named(entry, (*path, key)) for key, entry in value.items()}
    if isinstance(value, list | tuple | range | set):
        return [named(entry, (*path, "")) for entry in value]
    return name_of(value)


def _parse(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, such as train.env_steps=10000, not {text!r}.")
    return key, parse_value(value)


def parse_value(text: str) -> Any:
    """A value is read as TOML, and is plain text if it is not TOML."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return text


def listed(items: Any) -> list[str]:
    """From "a, b", ["a", "b"] or objects, to a list of names without blanks or repeats."""
    if isinstance(items, str):
        items = items.split(",")
    elif not isinstance(items, Iterable):
        items = [] if items is None else [items]
    return list(dict.fromkeys(text for item in items if (text := str(named(item)).strip())))
