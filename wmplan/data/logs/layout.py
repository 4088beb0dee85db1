"""Finds the table in a file, and gives its cells in chunks that are indexed by row number."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import IO, NamedTuple

import pandas as pd
from pyarrow import parquet

from wmplan.core.errors import InputError
from wmplan.data.logs import files, numbers, records, workbook
from wmplan.data.logs.header import find_header
from wmplan.data.logs.source import Source
from wmplan.data.separators import HEAD_LINES, likely_separators

MAX_BYTES, MAX_CELLS, MAX_COLUMNS = 5 * 10**9, 300_000_000, 512
_HEAD_CHARACTERS, _CHUNK_CELLS = 1_000_000, 2_000_000
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "bar": "|"}


class Layout(NamedTuple):
    names: list[str]  # "" where the header has none
    head: list[list[str]]  # the first rows of a CSV, as text
    separator: str = ""
    header_line: int = 0
    units: Sequence[str] = ()  # the row below the header, if it holds units
    rows_above: int = 0  # titles, the header and units
    rows: int | None = None  # the number to read below those
    widest: int = 0  # the most cells in a row; those beyond the names are empty
    sheet: bytes | None = None  # a workbook's table as CSV
    warnings: Sequence[str] = ()


def find_layout(source: Source) -> Layout:
    with files.reading(source):
        if source.path.stat().st_size > MAX_BYTES:
            raise source.error(f"it is over the limit of {MAX_BYTES / 1e9:g} GB. Split it.")
        files.check_format(source)
        if source.is_parquet:
            with parquet.ParquetFile(source.path) as file:
                names = [re.sub(r"^__index_level_\d+__$", "", name) for name in file.schema_arrow.names]
                _check_size(source, file.metadata.num_rows, len(names))
            return Layout([name.strip() for name in names], [])
        if source.is_workbook:
            sheet = workbook.first_sheet(source)
            layout = _csv_layout(source, sheet.csv)
            return layout._replace(warnings=[*sheet.warnings, *layout.warnings])
        return _csv_layout(source, None)


def _lines(source: Source, text: IO[str]) -> Iterator[str]:
    """Without the byte order mark, which some encodings such as utf-16-le leave in."""
    lines = records.lines_of(source, text)
    return chain((first.removeprefix("\ufeff") for first in islice(lines, 1)), lines)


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


def _csv_layout(source: Source, sheet: bytes | None) -> Layout:
    with files.open_text(source, sheet) as text:
        start = text.read(_HEAD_CHARACTERS)
    # UTF-16 decodes as UTF-8 with a NUL at each line break, and in the wrong byte order without any break.
    if (
        "\0" in start.partition("\n")[0]
        or start.startswith("\n\0")
        or ("\u0a00" in start and "\n" not in start)
    ):
        raise files.encoding_error(source)
    lines = start.split("\n", HEAD_LINES)[:HEAD_LINES]
    separator = "," if sheet is not None else _separator(source, lines)
    with files.open_text(source, sheet) as text:
        head = list(islice(records.records(source, _lines(source, text), separator), len(lines)))
    rows = {
        record.row: [cell.strip() for cell in record.cells]
        for record in head
        if record.row >= source.options.header_line and "".join(record.cells).strip()
    }
    if not rows:
        raise source.error("it holds no table.")
    _check_size(source, 1, Counter(map(len, rows.values())).most_common(1)[0][0])
    header = find_header(source, rows)
    above = max([header.row, *header.skipped])
    below = [row for number, row in rows.items() if number > above]
    if header.row not in rows or not below:
        raise source.error("it has no rows below its header.")

    names, usual = rows[header.row], Counter(map(len, below)).most_common(1)[0][0]
    # Trailing separators make no columns, so a value under one shows that a row has too many cells.
    while len(names) > 1 and not names[-1]:
        if 2 * sum(any(row[len(names) - 1 : len(names)]) for row in below) > len(below):
            break
        names = names[:-1]
    _check_size(source, 1, len(names))
    with files.open_text(source, sheet) as text:
        rest = islice(_lines(source, text), sum(len(record.lines) for record in head[:above]), None)
        body = records.check_body(
            source, rest, separator, head[above - 1], len(names), usual, MAX_CELLS // len(names)
        )
    _check_size(source, body.rows, body.widest)
    warnings = [
        f"{source.path}: row {number} ({', '.join(filter(None, rows[number]))[:60]}) is taken for units or "
        "descriptions of the columns, and is skipped."
        for number in header.skipped
    ]
    units = rows[header.skipped[0]] if header.skipped else []
    return Layout(
        names,
        below[: body.rows],
        separator,
        header.row,
        units,
        above,
        body.rows,
        body.widest,
        sheet,
        warnings + body.warnings,
    )


def _check_size(source: Source, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise source.error(f"it is over the limit of {MAX_COLUMNS} columns or {MAX_CELLS:,} cells. Split it.")


def chunks(source: Source, layout: Layout, as_text: list[int], decimal: str) -> Iterator[pd.DataFrame]:
    """Columns are labelled by position. Blank rows are left out."""
    width, done = len(layout.names), 0
    with files.reading(source):
        for chunk in _raw_chunks(source, layout, as_text, decimal, _CHUNK_CELLS // max(width, layout.widest)):
            chunk = chunk.iloc[:, :width].set_axis(range(width), axis=1)
            chunk.index = pd.RangeIndex(len(chunk)) + layout.rows_above + done + 1
            done += len(chunk)
            _check_size(source, done, width)
            for place in chunk.select_dtypes(["object", "string", "category"]):
                text = chunk[place].astype("str").str.strip()
                chunk[place] = text.mask(text.str.lower().isin(numbers.EMPTY))
            yield chunk.dropna(how="all")


def _raw_chunks(
    source: Source, layout: Layout, as_text: list[int], decimal: str, size: int
) -> Iterator[pd.DataFrame]:
    if source.is_parquet:
        with parquet.ParquetFile(source.path) as file:
            yield from (batch.to_pandas(ignore_metadata=True) for batch in file.iter_batches(size))
        return
    width = len(layout.names)
    if decimal == layout.separator:
        # pandas cannot take one character for both, and would read the grouped 1.010 as a decimal.
        as_text, decimal = list(range(width)), "."
    with files.open_text(source, layout.sheet) as text:
        for _ in islice(records.records(source, _lines(source, text), layout.separator), layout.rows_above):
            pass
        yield from pd.read_csv(
            text,
            sep=layout.separator,
            header=None,
            names=range(max(width, layout.widest)),
            nrows=layout.rows,
            index_col=False,
            dtype=dict.fromkeys(as_text, "str"),
            decimal=decimal or ".",
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
            chunksize=size,
        )
