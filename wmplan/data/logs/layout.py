"""Finds the table in a file, and gives its cells in chunks. A chunk's index is its rows' numbers."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import pandas as pd
import pyarrow
from pyarrow import parquet

from wmplan.core.errors import InputError
from wmplan.data.logs import numbers
from wmplan.data.logs.source import Source
from wmplan.data.separators import likely_separators

MAX_BYTES, MAX_CELLS, MAX_COLUMNS = 5 * 10**9, 300_000_000, 512
_HEAD_CHARACTERS, _HEAD_LINES, _CHUNK_CELLS = 1_000_000, 500, 2_000_000
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "bar": "|"}
_TOO_LONG = "the row has more cells than the header."
_STARTS_LIKE_A_VALUE = re.compile(r"\s*[-+\u2212]?[.,]?\d")


class Layout(NamedTuple):
    names: list[str]  # "" where the header has none
    head: list[list[str]]  # the first rows of a CSV, as text
    separator: str = ""
    header_line: int = 0


@contextmanager
def _reading(source: Source) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except UnicodeError:
        raise source.error(
            f"it is not {source.options.encoding.removesuffix('-sig')} text. Save it as UTF-8, or name its "
            f"encoding (cp1252, utf-16) with {source.option('encoding')}."
        ) from None
    except (OSError, LookupError, ValueError, csv.Error, pyarrow.ArrowException) as error:
        raise source.error(f"it cannot be read: {str(error).strip()}") from None


def find_layout(source: Source) -> Layout:
    with _reading(source):
        if source.path.stat().st_size > MAX_BYTES:
            raise source.error(f"it is over the limit of {MAX_BYTES / 1e9:g} GB. Split it.")
        if source.is_parquet:
            with parquet.ParquetFile(source.path) as file:
                names = [re.sub(r"^__index_level_\d+__$", "", name) for name in file.schema_arrow.names]
                _check_size(source, file.metadata.num_rows, len(names))
            return Layout([name.strip() for name in names], [])
        with source.path.open(encoding=source.options.encoding) as text:
            head = text.read(_HEAD_CHARACTERS)
        lines = head.split("\n")[: -1 if len(head) == _HEAD_CHARACTERS else None]
        layout = _csv_layout(source, [line + "\n" for line in lines[:_HEAD_LINES]])
    _check_size(source, 1, len(layout.names))
    return layout


def _separator(source: Source, lines: list[str]) -> str:
    option = source.option("separator")
    if given := source.options.separator:
        given = _SEPARATOR_NAMES.get(given.lower(), given)
        if len(given) != 1 or not given.isascii() or given.isalnum() or given in '"\r\n\0.-+':
            raise InputError(f"{option} is one character such as ';', or tab or space, not {given!r}.")
        return given
    best, *tied = likely_separators(lines[max(source.options.header_line - 1, 0) :])
    if tied:
        raise source.error(f"both {best!r} and {tied[0]!r} may separate its cells. Name one with {option}.")
    return best


def _csv_layout(source: Source, lines: list[str]) -> Layout:
    separator = _separator(source, lines)
    rows = {
        number: [cell.strip() for cell in row]
        for number, row in enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True), 1)
        if number >= source.options.header_line and "".join(row).strip()
    }
    if not rows:
        raise source.error("it holds no table.")
    width = Counter(map(len, rows.values())).most_common(1)[0][0]
    header = source.options.header_line or _header(source, rows, width)
    below = {number: row for number, row in rows.items() if number > header}
    if header not in rows or not below:
        raise source.error("it has no rows below its header.")
    names = rows[header] + [""] * (width - len(rows[header]))
    for number, row in below.items():
        if any(row[len(names) :]):
            raise source.error(_TOO_LONG, row=number)
    return Layout(names, list(below.values()), separator, header)


def _header(source: Source, rows: dict[int, list[str]], width: int) -> int:
    """A title has fewer words than the header, or a blank line below it. A row of values has fewer."""
    words = {
        number: sum(bool(cell) and not _STARTS_LIKE_A_VALUE.match(cell) for cell in row)
        for number, row in rows.items()
        if len(row) >= width - 1
    }
    header, option = max(words, key=words.__getitem__), source.option("header_line")
    if len(words) > 1 and words[header] == min(words.values()):
        raise source.error(f"no row names the columns. Add one, or give its number with {option}.")
    for number in (number for number in list(words) if number > header):
        if words[number] < words[header]:
            break
        if number == header + 1:
            raise source.error(
                f"both row {header} and row {number} may name the columns. Remove one, or use {option}."
            )
        header = number
    return header


def _check_size(source: Source, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise source.error(f"it is over the limit of {MAX_COLUMNS} columns or {MAX_CELLS:,} cells. Split it.")


def chunks(source: Source, layout: Layout, as_text: list[int], decimal: str) -> Iterator[pd.DataFrame]:
    """Columns go by position. Blank rows are left out."""
    width, done = len(layout.names), 0
    with _reading(source):
        for chunk in _raw_chunks(source, layout, as_text, decimal, _CHUNK_CELLS // width):
            chunk = chunk.set_axis(range(chunk.shape[1]), axis=1)
            chunk.index = pd.RangeIndex(len(chunk)) + layout.header_line + done + 1
            done += len(chunk)
            _check_size(source, done, width)
            for place in chunk.select_dtypes(["object", "string", "category"]):
                text = chunk[place].astype("str").str.strip()
                chunk[place] = text.mask(text.str.lower().isin(numbers.EMPTY))
            if not source.is_parquet and len(extra := chunk.pop(width).dropna()):
                raise source.error(_TOO_LONG, row=extra.index[0])
            yield chunk.dropna(how="all")


def _raw_chunks(
    source: Source, layout: Layout, as_text: list[int], decimal: str, size: int
) -> Iterator[pd.DataFrame]:
    if source.is_parquet:
        with parquet.ParquetFile(source.path) as file:
            yield from (batch.to_pandas(ignore_metadata=True) for batch in file.iter_batches(size))
        return
    with source.path.open(encoding=source.options.encoding) as text:
        # With one spare column, so that a row that is too long shows.
        yield from pd.read_csv(
            text,
            sep=layout.separator,
            names=range(len(layout.names) + 1),
            skiprows=layout.header_line,
            index_col=False,
            dtype=dict.fromkeys(as_text, "str"),
            decimal=decimal if decimal and decimal != layout.separator else ".",
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
            chunksize=size,
        )
