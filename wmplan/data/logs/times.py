"""Times as they are written in a log."""

import re
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from wmplan.data.logs import numbers
from wmplan.data.logs.options import SECONDS
from wmplan.data.logs.source import Source, folded, position

_NAME = re.compile(r"(date|time|date[ _/]?time|time[ _]?stamp)(?:[ _]*[(\[]?(ns|us|ms|s|min|h|utc)[)\]]?)?")
_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}\b|\d{1,2}:\d\d")
_CLOCK = r"\d{1,4}:\d\d(:\d\d(\.\d+)?)?"
_NUMBER = r"[-+]?[\d.,]*\d([eE][-+]?\d+)?"


class Times(NamedTuple):
    seconds: np.ndarray  # since the earliest row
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


def as_times(source: Source, name: str, cells: pd.Series, decimal: str) -> Times:
    if cells.isna().any():
        raise source.error("the row has values but no time.", name, cells.index[cells.isna().argmax()])
    if pd.api.types.is_datetime64_any_dtype(cells):
        return _of_dates(pd.to_datetime(cells, utc=True))
    if pd.api.types.is_timedelta64_dtype(cells):
        return _of_durations(cells)
    if source.options.time_format:
        return _of_dates(_parsed(source, name, cells.astype("str"), [source.options.time_format]))
    first = str(cells.iloc[0])
    if re.fullmatch(_NUMBER, first) and first.count(".") < 2:
        return _of_numbers(source, name, numbers.as_numbers(source, name, cells, decimal))
    text = cells.astype("str")
    if "," in first:
        text = text.str.replace(r"(:\d\d),(\d+)", r"\1.\2", regex=True)
    if re.fullmatch(_CLOCK, text.iloc[0]):
        return _of_clock(source, name, text)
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


def _of_numbers(source: Source, name: str, values: np.ndarray) -> Times:
    in_name = (found := _NAME.fullmatch(folded(name))) and found[2] in SECONDS and found[2]
    unit = source.options.time_unit or in_name
    if not unit and "date" in folded(name) and 1e4 < values.min() < 1e5:
        raise source.error(
            f"{values[0]:g} may be seconds, or a spreadsheet's count of days. Set "
            f"{source.option('time_unit')} to s or d.",
            name,
        )
    note = f"{source.path}: {name!r} is read as seconds. {source.option('time_unit')} names another unit."
    return Times((values - values.min()) * SECONDS[unit or "s"], values, [] if unit else [note])


def _of_clock(source: Source, name: str, text: pd.Series) -> Times:
    durations = pd.to_timedelta(text.mask(text.str.count(":") == 1, text + ":00"), errors="coerce")
    backwards = (durations.diff() < pd.Timedelta(0)) & (not source.options.episode)
    if (bad := durations.isna() | backwards).any():
        raise source.error(
            f"{text[bad.idxmax()]!r} is no time after the one before it, and the log has no date to tell a "
            f"new day from a row out of order. Add dates, or set {source.option('time')} to none.",
            name,
            bad.idxmax(),
        )
    return _of_durations(durations)


def _formats(source: Source, first: str) -> list[str]:
    """Those that the first cell allows."""
    if re.match(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(?!.*[AP]M)|$)", first):
        return ["ISO8601"]
    # pandas recognises a 12-hour clock only where it reads as the 24-hour one.
    order, first = source.options.date_order, re.sub(r"(?i)\d{1,2}(:[\d:.]+ ?)[ap]m", r"11\1AM", first)
    if re.match(r"\d{4}", first):
        day_first = [False]
    elif order or re.match(r"\d{1,2}\.", first):  # no one writes the month first with dots
        day_first = [order != "month-first"]
    else:
        day_first = [True, False]
    with warnings.catch_warnings(action="ignore"):  # that the cell allows one order only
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
            f"{text[row][:40]!r} is no time in a spelling that fits the whole column. Mend it, or give the "
            f"spelling with {source.option('time_format')}, such as '%d/%m/%Y %H:%M:%S'.",
            name,
            row,
        )
    return whole[0]
