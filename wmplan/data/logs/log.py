"""A log as numbers, in order of episode and time."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from wmplan.data.logs import missing, numbers, times
from wmplan.data.logs.layout import Layout, chunks, find_layout
from wmplan.data.logs.options import LogOptions, split_names
from wmplan.data.logs.order import Order, order_rows
from wmplan.data.logs.source import Source, folded, position


@dataclass(frozen=True)
class Log:
    source: Source
    columns: dict[str, Float[np.ndarray, " n"]]  # NaN for an empty cell
    rows: Int[np.ndarray, " n"]  # each row's number in the file
    seconds: Float[np.ndarray, " n"] | None
    stamps: np.ndarray | None
    episodes: Int[np.ndarray, " n"]  # all 0 without an episode column
    warnings: list[str]
    restarts: Bool[np.ndarray, " n"] | None = None  # where the time goes back in rows kept in file order
    empty_columns: tuple[str, ...] = ()  # those without any value, which are not in `columns`

    def __len__(self) -> int:
        return len(self.rows)

    def named(self, wanted: str | tuple[str, ...] | list[str]) -> list[str]:
        """The wanted column names, as the file spells them."""
        names = list(self.columns)
        if isinstance(wanted, str) and folded(wanted) in map(folded, names):  # a name may hold a comma
            wanted = [wanted]
        return [names[position(self.source.path, names, name)] for name in split_names(wanted)]

    def with_empty_columns(self, wanted: list[str]) -> "Log":
        """Puts back the wanted columns that were left out for having no value."""
        found = [name for name in self.empty_columns if folded(name) in map(folded, wanted)]
        outdated = [_left_out(self.source, f"{name!r} is empty") for name in found]
        return replace(
            self,
            columns=self.columns | {name: np.full(len(self), np.nan) for name in found},
            warnings=[warning for warning in self.warnings if warning not in outdated],
        )

    def table(self, names: list[str]) -> Float[np.ndarray, "n columns"]:
        return np.array([self.columns[name] for name in names]).reshape(len(names), len(self)).T

    def usual_step(self, rows: int) -> float | None:
        """The median time step in seconds, over the first `rows`."""
        steps = np.diff(self.seconds[:rows]) if self.seconds is not None else np.zeros(0)
        return float(np.median(steps[steps > 0])) if (steps > 0).any() else None

    def starts(self, step: float | None) -> Bool[np.ndarray, " n"]:
        """The rows with no predecessor: the first of an episode, or the first after a gap in time."""
        first = np.diff(self.episodes, prepend=-1) != 0
        if self.seconds is not None and step:
            first[1:] |= np.diff(self.seconds) > self.source.options.gap * step * (1 + 1e-6)
        return first if self.restarts is None else first | self.restarts


def read_log(path: str | Path, options: LogOptions = LogOptions(), prefix: str = "--") -> Log:  # noqa: B008
    """Every column but the time, the episode and the ignored ones must hold numbers."""
    ignore = tuple(split_names(options.ignore))
    source = Source(Path(path), msgspec.structs.replace(options, ignore=ignore), prefix)
    layout = find_layout(source)
    names = layout.names
    for name, count in Counter(map(folded, filter(None, names))).items():
        if count > 1:
            raise source.error(f"{count} columns have the name {name!r}. Rename all but one.")
    clock = times.time_columns(source, names, layout.head[0] if layout.head else [])
    episode = [position(source.path, names, options.episode)] if options.episode else []
    text = [*clock, *episode, *(position(source.path, names, name) for name in ignore)]
    kept = [place for place in range(len(names)) if place not in text]
    decimal = _decimal_mark(source, layout, kept + clock)
    missing.check_markers(source, names, decimal)

    cells, columns, warnings = _read(source, layout, text, [*clock, *episode], kept, decimal)
    for place in kept:
        if np.isnan(columns[place]).all() or not names[place]:
            if names[place] or not np.isnan(columns[place]).all():
                why = f"{names[place]!r} is empty" if names[place] else f"{place + 1} has no name"
                warnings.append(_left_out(source, why))
            del columns[place]
        else:
            warnings += missing.undeclared_warnings(source, names[place], columns[place], cells.index)
    empty_columns = tuple(names[place] for place in kept if names[place] and place not in columns)
    ids = _episodes(source, cells[episode[0]]) if episode else np.zeros(len(cells), np.int32)
    rows, when = cells.index.to_numpy(), None
    if clock:
        joined = cells[clock[0]]
        if len(clock) > 1:
            joined = joined.astype("str") + " " + cells[clock[1]].astype("str")
        unit = layout.units[clock[0]] if clock[0] < len(layout.units) else ""
        when = times.as_times(source, names[clock[0]], joined, decimal, unit, ids)
        order = order_rows(source, names[clock[0]], ids, when.seconds, rows)
        warnings += filter(None, [*when.warnings, order.warning])
    else:
        order = Order(np.argsort(ids, kind="stable"), np.zeros(0))
        warnings.append(
            f"{path}: no column is taken for the time, so rows count as evenly spaced and in order. "
            f"{source.option('time')} names one."
        )
    return Log(
        source,
        {names[place]: columns.pop(place)[order.positions] for place in list(columns)},
        rows[order.positions],
        order.seconds if when else None,
        when.stamps[order.positions] if when else None,
        ids[order.positions],
        warnings,
        order.restarts,
        empty_columns,
    )


def _left_out(source: Source, why: str) -> str:
    return f"{source.path}: column {why}, and is left out."


def _decimal_mark(source: Source, layout: Layout, places: list[int]) -> str:
    """From the first rows. If those hold only integers, from the first later cells with a point or comma."""
    sample = [(layout.names[p], row[p]) for row in layout.head for p in places if p < len(row)]
    mark = numbers.decimal_mark(source, sample, layout.separator)
    if mark or layout.separator in ("", ",") or layout.rows == len(layout.head):
        return mark
    for chunk in chunks(source, layout, list(range(len(layout.names))), ""):
        later = [
            (layout.names[place], cell)
            for place in places
            for cell in chunk[place][chunk[place].str.fullmatch(r"\D?[\d.]*[.,]\d+(e.*|E.*)?")][:500]
            if cell.count(".") < 2 or "," in cell
        ]
        if later:
            return numbers.decimal_mark(source, sample + later, layout.separator)
    return ""


def _read(
    source: Source, layout: Layout, as_text: list[int], raw: list[int], kept: list[int], decimal: str
) -> tuple[pd.DataFrame, dict[int, Float[np.ndarray, " n"]], list[str]]:
    """The `raw` columns as they are, the `kept` ones as numbers, and the warnings so far."""
    cells, parts, marked = [], {place: list[np.ndarray]() for place in kept}, 0
    markers = {place: missing.declared(source, layout.names[place]) for place in kept}
    for chunk in chunks(source, layout, as_text, decimal):
        cells.append(chunk[raw])
        for place in kept:
            values = numbers.as_numbers(source, layout.names[place], chunk[place], decimal, markers[place])
            parts[place].append(values)
            marked += np.isnan(values).sum() - chunk[place].isna().sum() if source.markers else 0
    if not sum(map(len, cells)):
        raise source.error("it has no rows below its header.")
    warnings = list(layout.warnings)
    if source.markers:
        warnings.append(
            f"{source.path}: {marked:,} cell(s) match {source.option('missing')}, and count as empty."
        )
    return pd.concat(cells), {place: np.concatenate(parts.pop(place)) for place in kept}, warnings


def _episodes(source: Source, cells: pd.Series) -> np.ndarray:
    """Numbered in the order of their names, so that the order of rows cannot matter."""
    if cells.isna().any():
        raise source.error("the row has no episode.", source.options.episode, cells.isna().idxmax())
    codes, names = pd.factorize(cells)
    as_numbers = pd.to_numeric(names, errors="coerce")
    return pd.factorize(names if as_numbers.isna().any() else as_numbers, sort=True)[0][codes]


def carried_forward(values: Float[np.ndarray, "n c"], groups: Int[np.ndarray, " n"]) -> np.ndarray:
    """An empty cell takes the last value of its group. Before the first value it stays NaN."""
    if not np.isnan(values).any():
        return values
    return pd.DataFrame(values).groupby(groups).ffill().to_numpy()
