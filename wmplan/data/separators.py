"""Finds the character that separates a CSV file's cells. It needs no optional dependency."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import dropwhile
from statistics import median_high
from typing import NamedTuple

SEPARATORS = ",;\t|"
HEAD_LINES = 500
_NUMBER_OR_TIME = re.compile(r"[-+\u2212]?[.,]?\d[-+\d.,:/ 'eETZ\u00a0\u202f]*")


class _Fit(NamedTuple):
    """How much the lines look like a table under one separator. Earlier fields count first."""

    has_header: bool
    value_share: float  # the share of cells that hold a number or a time
    regular_rows: int


def likely_separators(lines: Sequence[str]) -> list[str]:
    """The separators that fit the first lines best: several if they tie, and the comma for one column."""
    fits = {each: fit for each in SEPARATORS if (fit := _fit(lines[:HEAD_LINES], each))}
    return [each for each, fit in fits.items() if fit == max(fits.values())] or [","]


def _fit(lines: Sequence[str], separator: str) -> _Fit | None:
    rows = []
    # Each line is split alone, so that a quote which is never closed cannot hide the lines below it.
    for line in lines:
        with suppress(csv.Error):
            row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if "".join(row).strip():
                rows.append(row)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return None
    width, regular = widths.most_common(1)[0]
    table = list(dropwhile(lambda row: len(row) < max(2, width - 1), rows))
    values = [sum(bool(_NUMBER_OR_TIME.fullmatch(cell.strip())) for cell in row) for row in table]
    # The separator occurs only in a title or in a few text cells.
    if 2 * sum(len(row) > 1 for row in table) < len(table):
        return None
    usual = median_high(values)
    return _Fit(values[0] < usual, min(usual / width, 1), regular)
