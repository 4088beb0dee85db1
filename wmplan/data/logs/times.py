"""Finds a log's time column, and parses its dates, clock times or numbers."""

import re
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from pandas.tseries.api import guess_datetime_format

from wmplan.data.logs import numbers
from wmplan.data.logs.options import SECONDS
from wmplan.data.logs.source import Source, folded, position

_NAME = re.compile(r"(date|time|date[ _/]?time|time[ _]?stamp)(?:[ _]*[(\[]?(ns|us|ms|s|min|h|utc)[)\]]?)?")
_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}\b|\d{1,2}:\d\d")
_CLOCK = r"\d{1,4}:\d\d(:\d\d)?(\.\d+)?"
_TWO_PART_FORMATS = {"%H:%M": "min", "%M:%S": "s", "%M:%S.%f": "s", "%M:%S,%f": "s"}  # the last part's unit
_UNIT_NAMES = {"\u00b5s": "us", "\u03bcs": "us", "msec": "ms", "millisecond": "ms", "sec": "s", "second": "s"}
_UNIT_NAMES |= {"minute": "min", "hr": "h", "hour": "h", "day": "d", "mm:ss": "s", "hh:mm": "min"}
_NUMBER = r"[-+]?[\d.,]*\d([eE][-+]?\d+)?"
_SPREADSHEET_DAYS = (25_569, 73_051)  # the years 1970 to 2100
_USUAL_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)  # common sampling periods (s)


class Times(NamedTuple):
    seconds: Float[np.ndarray, " n"]  # since the earliest row
    stamps: np.ndarray  # datetime64 in UTC, or numbers in the file's unit
    warnings: list[str]


def time_columns(source: Source, names: Sequence[str], first_row: Sequence[str]) -> list[int]:
    """One column, a date and a time of day, or none."""
    if given := source.options.time:
        return [] if given == "none" else [position(source.path, names, given)]
    ignored = [folded(name) for name in source.options.ignore]
    usable = [place for place, name in enumerate(names) if folded(name) not in ignored]
    named = {place: found[1] for place in usable if (found := _NAME.fullmatch(folded(names[place])))}
    if sorted(named.values()) == ["date", "time"]:
        return sorted(named, key=named.__getitem__)
    likely = list(named) or [p for p in usable if p < len(first_row) and _DATE.match(first_row[p])]
    if len(likely) > 1:
        raise source.error(
            f"both {names[likely[0]]!r} and {names[likely[1]]!r} may be the time. Leave one out with "
            f"{source.option('ignore')}."
        )
    return likely


def as_times(
    source: Source, name: str, cells: pd.Series, decimal: str, unit: str, episodes: Int[np.ndarray, " n"]
) -> Times:
    """`unit` is the column's cell in a row of units."""
    if cells.isna().any():
        raise source.error("the row has values but no time.", name, cells.index[cells.isna().argmax()])
    if pd.api.types.is_datetime64_any_dtype(cells):
        return _of_dates(pd.to_datetime(cells, utc=True))
    if pd.api.types.is_timedelta64_dtype(cells):
        return _of_durations(cells)
    spelling = source.options.time_format
    first = str(cells.iloc[0])
    if spelling and spelling not in _TWO_PART_FORMATS:
        dates = _parsed(source, name, cells.astype("str"), [spelling])
        if not re.search("%[djcx]", spelling) and re.search("%[HIMSX]", spelling):
            _check_clock_advances(source, name, cells, dates, episodes)
        return _of_dates(dates)
    if not spelling and re.fullmatch(_NUMBER, first) and first.count(".") < 2:
        return _of_numbers(source, name, numbers.as_numbers(source, name, cells, decimal), unit)
    text = cells.astype("str")
    if "," in first or (re.fullmatch(_CLOCK, first) and text.str.contains(",").any()):
        text = text.str.replace(r"(:\d\d),(\d+)", r"\1.\2", regex=True)
    if spelling or re.fullmatch(_CLOCK, text.iloc[0]):
        durations = _of_clock(source, name, text, unit)
        _check_clock_advances(source, name, text, durations, episodes)
        # strptime puts a time without a date on 1 January 1900.
        return _of_dates(durations + pd.Timestamp(1900, 1, 1)) if spelling else _of_durations(durations)
    if re.match(short_year := r"^(\d{1,2}[-/. ](?:\d{1,2}|[A-Za-z]{3})[-/. ])(\d\d)( |$)", first):
        text = text.str.replace(short_year, r"\g<1>20\2\3", regex=True)
    return _of_dates(_parsed(source, name, text, _formats(source, text.iloc[0])))


def _of_dates(dates: pd.Series) -> Times:
    return Times(
        (dates - dates.min()).dt.total_seconds().to_numpy(), dates.dt.tz_localize(None).to_numpy(), []
    )


def _of_durations(durations: pd.Series) -> Times:
    seconds = durations.dt.total_seconds().to_numpy()
    return Times(seconds - seconds.min(), seconds, [])


def _stated_unit(name: str, unit: str) -> str:
    """The key of SECONDS that the row of units or the column's name gives, if any."""
    in_name = found[2] if (found := _NAME.fullmatch(folded(name))) else ""
    in_brackets = found[1] if (found := re.search(r"[(\[](.*)[)\]]$", folded(name))) else ""
    for text in folded(unit).strip("#[](){} "), in_name or "", in_brackets:
        text = _UNIT_NAMES.get(text) or _UNIT_NAMES.get(text.removesuffix("s"), text)
        if text in SECONDS:
            return text
    return ""


def _may_be_days(name: str, values: Float[np.ndarray, " n"]) -> bool:
    """Whether the values are dates as a spreadsheet counts them, or their step is a usual one in days."""
    if _SPREADSHEET_DAYS[0] <= values.min() and values.max() <= _SPREADSHEET_DAYS[1]:
        return True
    if "date" in folded(name) and 1e4 < values.min() < 1e5:
        return True
    steps = np.diff(np.unique(values))
    return len(steps) > 0 and bool(np.isclose(np.median(steps) * SECONDS["d"], _USUAL_STEPS, 0.01).any())


def _of_numbers(source: Source, name: str, values: Float[np.ndarray, " n"], unit: str) -> Times:
    unit = source.options.time_unit or _stated_unit(name, unit)
    # A dataset uses only the order of its times and the ratios of their steps, which no unit changes.
    if not unit and not source.is_dataset and _may_be_days(name, values):
        raise source.error(
            f"{values[0]:.10g} may be seconds, or a spreadsheet's count of days. Set "
            f"{source.option('time_unit')} to s or d.",
            name,
        )
    note = f"{source.path}: {name!r} is read as seconds. {source.option('time_unit')} names another unit."
    return Times((values - values.min()) * SECONDS[unit or "s"], values, [] if unit else [note])


def _of_clock(source: Source, name: str, text: pd.Series, unit: str) -> pd.Series:
    """Durations from h:mm:ss, or from two parts, which may be hh:mm or mm:ss."""
    if (two_parts := text.str.count(":") == 1).any():
        # A bare unit is not enough: "min" is written above both hh:mm and mm:ss.
        stated = re.search("(?<!:)(hh:mm|mm:ss)(?!:)", folded(f"{name} {unit}"))
        last = _TWO_PART_FORMATS.get(source.options.time_format) or (stated and _UNIT_NAMES[stated[1]])
        if not last and text[two_parts].str.contains(".", regex=False).any():
            last = "s"
        if not last:
            raise source.error(
                f"{text[two_parts.idxmax()]!r} may be hours and minutes, or minutes and seconds. Set "
                f"{source.option('time_format')} to '%H:%M' or '%M:%S'.",
                name,
                two_parts.idxmax(),
            )
        text = text.mask(two_parts, "0:" + text if last == "s" else text + ":00")
    parts = text.str.extract(r"^(\d{1,5}):(\d{1,5}):([0-5]\d(?:\.\d+)?)$").astype(float)
    return pd.to_timedelta((parts @ [3600e6, 60e6, 1e6]).round(), unit="us")


def _check_clock_advances(
    source: Source, name: str, text: pd.Series, times: pd.Series, episodes: Int[np.ndarray, " n"]
) -> None:
    steps = times.groupby(episodes).diff()
    if (bad := times.isna() | (steps < pd.Timedelta(0))).any():
        raise source.error(
            f"{str(text[bad.idxmax()])[:40]!r} is no time after the one before it, and the log has no date "
            "to tell a clock that starts again from a row out of order. Add dates, or set "
            f"{source.option('time')} to none.",
            name,
            bad.idxmax(),
        )


def _formats(source: Source, first: str) -> list[str]:
    """The strptime formats that fit the first cell."""
    if re.match(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(?!.*[AP]M)|$)", first):
        return ["ISO8601"]
    # pandas recognises a 12-hour clock only where it reads as the 24-hour one.
    order = source.options.date_order
    first = re.sub(r"(?i)\d{1,2}(:[\d:.]+ ?)[ap]m", r"11\1AM", first)
    if re.match(r"\d{4}", first):
        day_first = [False]
    elif order or re.match(r"\d{1,2}\.", first):  # no one writes the month first with dots
        day_first = [order != "month-first"]
    else:
        day_first = [True, False]
    with warnings.catch_warnings(action="ignore"):  # pandas warns if only one order fits
        found = [guess_datetime_format(first, dayfirst=choice) for choice in day_first]
    return list(dict.fromkeys(filter(None, found)))


def _parsed(source: Source, name: str, text: pd.Series, formats: list[str]) -> pd.Series:
    try:
        readings = [pd.to_datetime(text, format=each, utc=True, errors="coerce") for each in formats]
    except ValueError as error:
        raise source.error(f"{source.option('time_format')} cannot be used: {error}") from None
    whole = [dates for dates in readings if dates.notna().all()]
    if len(whole) > 1 and not whole[0].equals(whole[1]):
        row = (whole[0] != whole[1]).idxmax()
        raise source.error(
            f"{text[row]!r} is ambiguous: it may have the day or the month first. Set "
            f"{source.option('date_order')} to day-first or month-first.",
            name,
            row,
        )
    if not whole:
        row = max((dates.isna().idxmax() for dates in readings), default=text.index[0])
        raise source.error(
            f"{text[row][:40]!r} is no time in a spelling that fits the whole column. Correct it, or give "
            f"the spelling with {source.option('time_format')}, such as '%d/%m/%Y %H:%M:%S'.",
            name,
            row,
        )
    return whole[0]
