"""Converts an xlsx workbook's first sheet to CSV, so that it is checked like any other log."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from contextlib import closing
from typing import NamedTuple

from wmplan.core.extras import require_extra
from wmplan.data.logs.source import Source

MAX_UNPACKED_BYTES, MAX_CELLS = 200 * 10**6, 10_000_000


class Sheet(NamedTuple):
    csv: bytes  # UTF-8, separated by commas, with the sheet's own row numbers
    warnings: list[str]


def first_sheet(source: Source) -> Sheet:
    require_extra("data", "Reading a workbook", "openpyxl")
    import openpyxl

    too_large = source.error(
        f"it is over a workbook's limit of {MAX_UNPACKED_BYTES / 1e6:g} MB unpacked or {MAX_CELLS:,} cells. "
        "Save it as CSV."
    )
    with zipfile.ZipFile(source.path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise too_large
    rows, width, widest, characters = list[list[str]](), 1, 1, 0
    try:
        with (
            warnings.catch_warnings(action="ignore"),  # openpyxl warns of styles that it does not support
            closing(openpyxl.load_workbook(source.path, read_only=True, data_only=True)) as book,
        ):
            sheet, *others = book.worksheets
            sheet.reset_dimensions()  # some programs record a size that leaves rows out
            for values in sheet.iter_rows(values_only=True):
                row = [_as_text(value, source.options.decimal or ".") for value in values]
                widest, characters = max(widest, len(row)), characters + sum(map(len, row))
                while row and not row[-1]:
                    row.pop()
                rows.append(row)
                width = max(width, len(row))
                if len(rows) * widest > MAX_CELLS or characters > MAX_UNPACKED_BYTES:
                    raise too_large
    except (SyntaxError, TypeError) as error:  # how openpyxl reports damaged XML
        raise source.error(f"it cannot be read as a workbook: {error}") from None
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(row + [""] * (width - len(row)) for row in rows)
    notes = [
        f"{source.path}: only the first of its {len(others) + 1} sheets, {sheet.title!r}, is read. To read "
        "another, move it to the front."
    ]
    return Sheet(text.getvalue().encode(), notes if others else [])


def _as_text(value: object, decimal: str) -> str:
    if isinstance(value, float):
        # A fourth decimal keeps a stored 1.125 from being read as thousands.
        return re.sub(r"(\.\d{3})$", r"\g<1>0", repr(value)).replace(".", decimal)
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())  # the time of day may be in a column of its own
    return "" if value is None else str(value)
