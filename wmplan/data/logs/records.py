"""Checks that each row of a CSV is whole. pandas pads short rows and joins lines without a warning."""

import csv
from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import IO, NamedTuple

from wmplan.core.errors import InputError
from wmplan.data.logs.source import Source

MAX_LINE_CHARACTERS = 1_000_000


class Record(NamedTuple):
    """One row of the table. A quoted cell may continue it over several lines."""

    row: int
    line: int  # the first of its lines, counted from 1
    lines: list[str]
    cells: list[str]


class Body(NamedTuple):
    rows: int  # the number to read, blank rows included
    widest: int  # the most cells in a row
    warnings: list[str]


def lines_of(source: Source, text: IO[str]) -> Iterator[str]:
    number = 0
    while line := text.readline(MAX_LINE_CHARACTERS):
        number += 1
        if len(line) == MAX_LINE_CHARACTERS:
            raise source.error(f"line {number} is over the limit of {MAX_LINE_CHARACTERS:,} characters.")
        if "\0" in line:
            raise source.error(
                f"line {number} holds NUL bytes, as a damaged file does. Delete the line, or name the file's "
                f"encoding with {source.option('encoding')}."
            )
        yield line


def read_record(
    source: Source, first: str, rest: Iterator[str], separator: str, row: int, line: int
) -> Record:
    """The row that begins with the line `first`. More lines are taken from `rest` while a quote is open."""
    lines = [first]

    def continuation() -> Iterator[str]:
        for each in rest:
            lines.append(each)
            yield each
        raise csv.Error

    try:
        cells = next(csv.reader(chain([first], continuation()), delimiter=separator, skipinitialspace=True))
        if len(lines) > 1:
            # A strict reader notices when the closing quote is really another cell's opening quote.
            list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        if '"' not in first:
            raise source.error(f"a cell on line {line} is too long. Shorten it.", row=row) from None
        raise source.error(
            f"the quote on line {line} is never closed. Close or remove it.", row=row
        ) from None
    return Record(row, line, lines, cells)


def records(source: Source, lines: Iterator[str], separator: str) -> Iterator[Record]:
    line = 1
    for row, first in enumerate(lines, 1):
        record = read_record(source, first, lines, separator, row, line)
        line += len(record.lines)
        yield record


def check_body(
    source: Source, lines: Iterator[str], separator: str, above: Record, width: int, usual: int, limit: int
) -> Body:
    """Checks the rows below `above`, and stops after `limit` of them.

    The header has `width` cells. Rows have `usual` cells, which differs by any trailing separators.
    """
    row, line = above.row, above.line + len(above.lines) - 1
    warnings, padded, joined = list[str](), list[int](), list[tuple[int, int]]()
    recent, text, widest = deque[str](maxlen=20), "\n", max(width, usual)
    # Counting separators is enough for an unquoted row of the usual shape, and is several times faster.
    usual, plain = max(usual, width), separator != " "
    ending = separator * (usual - width) + "\n"
    for text in lines:
        row, line = row + 1, line + 1
        if row - above.row > limit:
            break
        if plain and '"' not in text and text.count(separator) == usual - 1 and text.endswith(ending):
            recent.append(text)
            continue
        if text == "\n":
            continue
        record = read_record(source, text, lines, separator, row, line)
        line, text, count = line + len(record.lines) - 1, record.lines[-1], len(record.cells)
        widest = max(widest, count)
        if not "".join(record.cells).strip():
            continue
        if any(each.count(separator) >= width - 1 for each in record.lines[1:]):
            joined.append((record.line, line))
        if "".join(record.cells[width:]).strip():
            raise _wrong_count(source, record, width)
        # With trailing separators, a row that lacks a cell still has `width` cells, the last one empty.
        if count < width or (count < usual and not record.cells[width - 1].strip()):
            if not all(each.isspace() for each in lines):
                raise _wrong_count(source, record, usual)
            row, text = row - 1, "\n"
            warnings.append(
                f"the last line, {record.line}, is cut short ({count} of {usual} cells), and is left out."
            )
        elif count > usual:
            padded.append(record.line)
        recent.append(text)
    if padded:
        warnings.append(
            f"{len(padded):,} row(s), the first on line {padded[0]}, have more cells than the others. The "
            "extra cells are empty and are left out. Check that no cell has moved."
        )
    if joined:
        warnings.append(
            f"the quoted cell on line {joined[0][0]} runs to line {joined[0][1]}, so these lines are read as "
            f"one row ({len(joined):,} such cell(s)). If they are separate rows, remove the quotes."
        )
    # A file cut off inside its last cell has the right number of cells, so check that cell's length.
    lengths = [len(each.rpartition(separator)[2].strip()) for each in recent]
    if not text.endswith("\n") and lengths and lengths[-1] < max(lengths):
        warnings.append(
            f"the last line, {line}, has no line break and its last cell is short, so it may be cut. It is "
            "read as it stands. Delete it if it is cut."
        )
    return Body(row - above.row, widest, [f"{source.path}: {warning}" for warning in warnings])


def _wrong_count(source: Source, record: Record, width: int) -> InputError:
    count = len(record.cells)
    problem, fix = (
        ("more", "Quote any cell that holds the separator, or name every column")
        if count > width
        else ("fewer", "Give each missing value an empty cell, or delete the line")
    )
    return source.error(
        f"the row has {problem} cells than the header: line {record.line} has {count}, not {width}. {fix}. "
        f"If the separator is wrong, name it with {source.option('separator')}.",
        row=record.row,
    )
