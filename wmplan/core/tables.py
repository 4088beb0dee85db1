"""Nested tables of settings as TOML gives them, and their conversion to typed values."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from wmplan.core.errors import InputError

RawTable = dict[str, Any]  # not yet validated
MAX_DEPTH = 16


def merge(base: RawTable, changes: RawTable) -> RawTable:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merge(merged[key], value) if both_tables else value
    return merged


def subtable(table: RawTable, *path: str) -> RawTable:
    """The table at `path` itself, and not a copy. Empty if something else or nothing is there."""
    for key in path:
        found = table.get(key)
        table = found if isinstance(found, dict) else {}
    return table


def leaves(table: Mapping[str, Any], prefix: str = "", depth: int = 1) -> Iterator[tuple[str, Any]]:
    """Each value with its dotted key."""
    if depth > MAX_DEPTH:
        raise InputError(f"The key {prefix[:60]}... is nested more than {MAX_DEPTH} deep.")
    for key, value in table.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{key}.", depth + 1)
        else:
            yield prefix + key, value


def convert(value: Any, kind: Any, name: str = "") -> Any:
    """Lenient about spelling (1e5 for a count, "True" for true) and strict about meaning."""
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$")
        key = (name + where.removesuffix("`")).strip(".")
        if problem.startswith("Invalid enum value"):
            problem += " (docs/configuration.md lists the choices)"
        elif problem.startswith("Expected `array"):
            problem += """ (a list is written [1,2], or '["a","b"]' in a shell)"""
        raise InputError(f"Bad value for {key}: {problem}.") from None
