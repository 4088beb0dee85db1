"""A file being read, and refusals that say where in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wmplan.core.errors import InputError, unknown
from wmplan.data.logs.options import LogOptions, option


def folded(name: str) -> str:
    """Names match whatever their case and spacing."""
    return " ".join(name.casefold().split())


def position(path: Path, names: Sequence[str], wanted: str) -> int:
    for place, name in enumerate(names):
        if folded(name) == folded(wanted):
            return place
    raise InputError(f"{path}: {unknown('column', wanted, names[:40])}")


@dataclass(frozen=True)
class Source:
    path: Path
    options: LogOptions
    prefix: str = "--"

    @property
    def is_parquet(self) -> bool:
        return self.path.suffix.lower() in (".parquet", ".pq")

    def option(self, name: str) -> str:
        return option(name, self.prefix)

    def error(self, problem: str, column: str | None = None, row: int | None = None) -> InputError:
        """`row` counts from 1, as a spreadsheet would show the file."""
        where = [str(self.path), *[f"column {column!r}"] * (column is not None), *[f"row {row}"] * bool(row)]
        return InputError(f"{', '.join(where)}: {problem}")
