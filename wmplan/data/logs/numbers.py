"""Numbers as they are written in a log."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from wmplan.data.logs.source import Source

EMPTY = ("", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none")
_FLAGS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_SPACES = " '\u00a0\u202f\u2019"  # that group thousands
_LARGEST = 1e30  # past this, squares overflow in float32


def decimal_mark(source: Source, cells: Iterable[tuple[str, str]]) -> str:
    """From the (column, text) of the first cells. Empty if none of them settles it."""
    if source.options.decimal:
        return source.options.decimal
    marks, doubtful = set(), None
    for column, cell in cells:
        if found := re.fullmatch(rf"[-+\u2212]?([\d.,{_SPACES}]*)([.,])\d+([eE][-+]?\d+)?", cell):
            if re.fullmatch(r"\D?[1-9]\d{0,2}[.,]\d{3}", cell):
                doubtful = doubtful or (found[2] == "," and (column, cell))
            elif found[2] not in found[1]:
                marks.add(found[2])
    if doubtful and not marks:
        raise source.error(
            f"the comma in {doubtful[1]!r} may mark decimals or thousands. Name the decimal mark with "
            f"{source.option('decimal')}.",
            doubtful[0],
        )
    return max(marks, default="")  # with both, the point; the first comma is then refused by its row


def as_numbers(source: Source, name: str, cells: pd.Series, decimal: str) -> np.ndarray:
    """NaN for an empty cell."""
    if pd.api.types.is_numeric_dtype(cells):
        values = cells.to_numpy(np.float64, na_value=np.nan)
    else:
        text = cells.astype("str").str.lower().replace(_FLAGS).str.replace("\u2212", "-")
        mark, other = (",", ".") if decimal == "," else (".", ",")
        groups = f"[{_SPACES}{other if decimal else ''}]"
        grouped = text.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({groups}\d{{3}})+([{mark}]\d*)?")
        text = text.mask(grouped, text.str.replace(groups, "", regex=True))
        text = text.mask(text.str.contains(other, regex=False), "text").str.replace(mark, ".")
        values = pd.to_numeric(text, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if (bad := cells.notna().to_numpy() & ~(np.abs(values) < _LARGEST)).any():
        row = cells.index[bad.argmax()]
        raise source.error(
            f"{str(cells[row])[:40]!r} is not a finite number with the decimal mark {decimal or '.'!r}. "
            f"Mend or empty the cell, or leave the column out with {source.option('ignore')}.",
            name,
            row,
        )
    return values
