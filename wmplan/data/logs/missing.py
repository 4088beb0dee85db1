"""Values that stand for "no reading": applies the declared ones, and warns of likely others."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from wmplan.data.logs.source import Source, folded, position

_NINES = [float("9" * digits + "." + "9" * decimals) for digits in range(2, 11) for decimals in range(5)]
_INTEGER_LIMITS = [2.0**bits - less for bits in (7, 8, 15, 16, 31, 32, 63) for less in (0, 1)]
_OTHERS = [999.25, 3276.7, 3276.8, 327.67, 327.68, 6553.5, 6999, 7777, 7999, 8888, *10.0 ** np.arange(9, 30)]
_ROUND = [10.0**power for power in range(2, 9)]
_MAGNITUDES = [*_NINES, *_INTEGER_LIMITS, *_OTHERS]
# Loggers often store a marker in float32, and may print it with just the digits that float32 needs. A longer
# row of nines rounds to a power of ten there, which is an ordinary reading.
_IN_FLOAT32 = [single for single in np.array(_MAGNITUDES, np.float32) if single not in _ROUND]
_COMMON = np.unique([*_MAGNITUDES, *map(float, _IN_FLOAT32), *(float(str(x)) for x in _IN_FLOAT32)])


class Markers(NamedTuple):
    """Those that are declared for one column."""

    texts: list[str]
    values: list[float]

    def match_text(self, cells: pd.Series) -> Bool[np.ndarray, " n"]:
        if not self.texts or pd.api.types.is_numeric_dtype(cells):
            return np.zeros(len(cells), bool)
        return cells.astype("str").str.casefold().isin(self.texts).to_numpy()

    def match_value(self, values: Float[np.ndarray, " n"]) -> Bool[np.ndarray, " n"]:
        found = np.zeros(len(values), bool)
        for marker in self.values:
            with np.errstate(over="ignore"):
                found |= np.isclose(values, marker, rtol=1e-14, atol=0) | (values == np.float32(marker))
        return found


def check_markers(source: Source, names: list[str], decimal: str) -> None:
    for marker in source.markers:
        if marker.column:
            position(source.path, names, marker.column)
    given = source.options.missing
    if decimal == "," and isinstance(given, str) and re.search(r"\d,\d", given):
        raise source.error(
            f"it has decimal commas, so {source.option('missing')} {given!r} may be one value or two. Write "
            "decimals with a point, and put a space after each comma between values."
        )


def declared(source: Source, name: str) -> Markers:
    texts = [marker.text for marker in source.markers if folded(marker.column) in ("", folded(name))]
    values = []
    for text in texts:
        with suppress(ValueError):
            values.append(float(text.replace(",", ".").replace("\u2212", "-")))
    return Markers(texts, values)


def _is_common_marker(magnitudes: Float[np.ndarray, " n"]) -> Bool[np.ndarray, " n"]:
    """Allows for the last bits only, which a parser may round otherwise."""
    above = np.searchsorted(_COMMON, magnitudes * (1 - 1e-14)).clip(max=len(_COMMON) - 1)
    return np.isclose(magnitudes, _COMMON[above], rtol=1e-14, atol=0)


def likely_markers(values: Float[np.ndarray, " n"]) -> list[float]:
    """Common markers that lie apart from the other values, and any repeated extreme that lies far apart."""
    values = values[~np.isnan(values)]
    common = np.abs(values) >= 99
    common[common] = _is_common_marker(np.abs(values[common]))
    candidates, others = np.unique(values[common]).tolist(), values[~common]
    if not len(others):  # a column that moves between such values, as from 32767 to 32768, holds readings
        return [value for value in candidates if abs(value) >= 999 and len(candidates) == 1]
    low, high, found = others.min(), others.max(), []
    if candidates:
        spread = np.ptp(np.percentile(others, [25, 75]))
        for value in candidates:
            gap = np.abs(others - value).min()
            if value < 0 <= low or gap > max(spread, 0.05 * abs(value)):
                found.append(value)
    for extreme in low, high:
        rest = others[others != extreme]
        repeated = len(others) - len(rest) >= 2 and len(rest) >= 10
        if repeated and np.abs(rest - extreme).min() > 20 * np.ptp(rest) > 0:
            found.append(float(extreme))
    return found


def undeclared_warnings(
    source: Source, name: str, values: Float[np.ndarray, " n"], rows: pd.Index
) -> list[str]:
    """The values are kept, since only the user knows whether they are readings."""
    return [
        f"{source.path}: column {name!r} holds {value:.15g} in {(values == value).sum():,} row(s), first in "
        f"row {rows[(values == value).argmax()]}. It looks like a marker for no reading, but is read as a "
        f"value. To declare it missing, set {source.option('missing')}={value:.15g}."
        for value in likely_markers(values)
    ]
