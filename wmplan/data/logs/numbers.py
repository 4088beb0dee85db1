"""Parses a log's numbers, with either decimal mark and any grouping of thousands."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from jaxtyping import Float

from wmplan.data.logs.missing import Markers
from wmplan.data.logs.source import Source

EMPTY = ("", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none")
FLAGS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_SPACES = " '\u00a0\u202f\u2019"  # thousands separators
_WITH_MARK = re.compile(rf"[-+\u2212]?([\d.,{_SPACES}]*)([.,])\d+([eE][-+]?\d+)?")
_LARGEST = 1e30  # past this, squares overflow in float32


def decimal_mark(source: Source, cells: Iterable[tuple[str, str]], separator: str = ",") -> str:
    """From the (column, text) of the first cells. Empty if none of them settles it."""
    if source.options.decimal:
        return source.options.decimal
    marks, ambiguous, with_integers = set(), list[tuple[str, str]](), set()
    for column, cell in cells:
        if re.fullmatch(r"\D?[1-9]\d{0,2}[.,]\d{3}", cell):
            ambiguous.append((column, cell))
        elif re.fullmatch(r"\D?\d{1,3}", cell):
            with_integers.add(column)
        elif (found := _WITH_MARK.fullmatch(cell)) and found[2] not in found[1]:
            marks.add(found[2])
    for column, cell in [] if marks else ambiguous:
        # Semicolons come from countries that group with points. A program that writes 998 without decimals
        # would write a decimal 1.010 as 1.01.
        by_integers = column in with_integers and (cell.endswith("0") or separator != ",")
        if "," in cell or separator == ";" or by_integers:
            raise source.error(
                f"the {'comma' if ',' in cell else 'point'} in {cell!r} may mark decimals or thousands. Name "
                f"the decimal mark with {source.option('decimal')}.",
                column,
            )
    return max(marks, default="")  # if both occur, take the point; a comma is then an error


def as_numbers(
    source: Source, name: str, cells: pd.Series, decimal: str, markers: Markers | None = None
) -> Float[np.ndarray, " n"]:
    """NaN for an empty cell, and for one that holds any of `markers`."""
    if pd.api.types.is_numeric_dtype(cells):
        values = cells.to_numpy(np.float64, na_value=np.nan)
    else:
        text = cells.astype("str").str.lower().replace(FLAGS).str.replace("\u2212", "-")
        mark, other = (",", ".") if decimal == "," else (".", ",")
        groups = f"[{_SPACES}{other if decimal else ''}]"
        grouped = text.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({groups}\d{{3}})+([{mark}]\d*)?")
        text = text.mask(grouped, text.str.replace(groups, "", regex=True))
        text = text.mask(text.str.contains(other, regex=False), "text").str.replace(mark, ".")
        values = pd.to_numeric(text, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    filled = cells.notna().to_numpy()
    if markers:
        marked = markers.match_text(cells) | markers.match_value(values)
        values, filled = np.where(marked, np.nan, values), filled & ~marked
    if (bad := filled & ~(np.abs(values) < _LARGEST)).any():
        row, value = cells.index[bad.argmax()], values[bad.argmax()]
        problem = (
            "is too large to be a reading"
            if np.isfinite(value)
            else f"is not a finite number with the decimal mark {decimal or '.'!r}"
        )
        declare = f"declare it as no reading with {source.option('missing')}, " if markers else ""
        raise source.error(
            f"{str(cells[row])[:40]!r} {problem}. Correct or empty the cell, {declare}or leave the column "
            f"out with {source.option('ignore')}.",
            name,
            row,
        )
    return values
