"""Rows of a user's CSV file, whose errors name the line and the column."""

import csv
import gzip
import io
import math
import re
import zlib
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from wmplan.core.errors import InputError
from wmplan.data.separators import HEAD_LINES, likely_separators

MAX_BYTES = 10_000_000  # also after decompression; the largest published file of scores has under 4 MB


class CsvRow(NamedTuple):
    location: str  # the file and the line
    cells: dict[str, str]  # by column, in lower case

    def error(self, column: str, wanted: str) -> InputError:
        return InputError(f"{self.location}: {column} is {self.cells[column][:40]!r}; it must be {wanted}.")

    def integer(self, column: str) -> int:
        # "100.000" is a hundred thousand in much of the world, so only ".0" may follow.
        if not (match := re.fullmatch(r"([0-9]{1,15})(\.0)?", self.cells[column])):
            raise self.error(column, "a whole number in plain digits, such as 100000")
        return int(match[1])

    def number(self, column: str, low: float = -math.inf, high: float = math.inf) -> float:
        try:
            value = float(self.cells[column])
        except ValueError:
            raise self.error(column, "a number with a decimal point and no separators, such as 0.5") from None
        if not (math.isfinite(value) and low <= value <= high):
            raise self.error(column, f"finite, from {low:g} to {high:g}" if math.isfinite(low) else "finite")
        return value

    def choice(self, column: str, *choices: str) -> str:
        if self.cells[column].lower() not in choices:
            raise self.error(column, " or ".join(choices))
        return self.cells[column].lower()

    def text(self, column: str) -> str:
        """Strips the apostrophe that keeps a spreadsheet from running it as a formula."""
        if not self.cells[column]:
            raise self.error(column, "a name")
        return re.sub(r"^'(?=[=+\-@\t\r])", "", self.cells[column])


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            is_gzipped = file.peek(2).startswith(b"\x1f\x8b")
            data = (gzip.GzipFile(fileobj=file) if is_gzipped else file).read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_BYTES:,} bytes, unpacked.")
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV or JSON in UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


def read_rows(path: Path, text: str) -> list[CsvRow]:
    """Returns at least one row. The first line that is not empty is the header."""
    # A wrong choice among tied separators is refused later, since the columns have fixed names.
    delimiter = likely_separators(list(islice(io.StringIO(text.lstrip(), newline=""), HEAD_LINES)))[0]
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}, is not CSV: {error}.") from None
    lines = [(number, cells) for number, cells in lines if any(cells)]
    if len(lines) < 2:
        raise InputError(f"{path} holds no scores.")
    header = [name.lower() for name in lines[0][1]]
    if repeated := [name for name in set(header) if name and header.count(name) > 1]:
        raise InputError(f"{path} has two columns named {repeated[0]!r}.")
    for number, cells in lines[1:]:
        if len(cells) != len(header):
            raise InputError(
                f"{path}, line {number}, has {len(cells)} cells, but the header on line {lines[0][0]} has "
                f"{len(header)}. The header must come first, and every row must be complete."
            )
    return [CsvRow(f"{path}, line {n}", dict(zip(header, cells, strict=True))) for n, cells in lines[1:]]
