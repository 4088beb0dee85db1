"""A log file with its reading options, and errors that name the row and column."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from wmplan.core.errors import InputError, unknown
from wmplan.data.logs.options import LogOptions, split_names


def folded(name: str) -> str:
    """Names match whatever their case and spacing."""
    return " ".join(name.casefold().split())


def position(path: Path, names: Sequence[str], wanted: str) -> int:
    for place, name in enumerate(names):
        if folded(name) == folded(wanted):
            return place
    raise InputError(f"{path}: {unknown('column', wanted, names[:40])}")


class Marker(NamedTuple):
    """A value that the user declared to mean "no reading"."""

    column: str  # empty for every column
    text: str  # in lower case


@dataclass(frozen=True)
class Source:
    path: Path
    options: LogOptions
    prefix: str = "--"

    @property
    def is_parquet(self) -> bool:
        return self.path.suffix.lower() in (".parquet", ".pq")

    @property
    def is_workbook(self) -> bool:
        return self.path.suffix.lower() in (".xlsx", ".xlsm")

    @property
    def is_dataset(self) -> bool:
        """Its options are keys of an experiment's [data], and not flags."""
        return self.prefix != "--"

    @cached_property
    def markers(self) -> list[Marker]:
        given = self.options.missing
        if not isinstance(given, str):
            given = tuple(map(str, given if isinstance(given, tuple | list) else [given]))
        parts = (each.rpartition("=") for each in split_names(given))
        return [Marker(column.strip(), text.strip().casefold()) for column, _, text in parts]

    def option(self, name: str) -> str:
        """As the user would write it."""
        return self.prefix + (name if self.is_dataset else name.replace("_", "-"))

    def error(self, problem: str, column: str | None = None, row: int | None = None) -> InputError:
        """`row` counts from 1, as a spreadsheet would show the file."""
        where = [str(self.path), *[f"column {column!r}"] * (column is not None), *[f"row {row}"] * bool(row)]
        return InputError(f"{', '.join(where)}: {problem}")
