"""Options for reading a log. These are flags of `wmplan monitor`, and keys of an experiment's [data]."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from wmplan.core.options import Whole

SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}


class LogOptions(Struct, frozen=True, forbid_unknown_fields=True):
    """An empty value leaves the choice to the file."""

    time: str = ""  # the column; "none" for a log without one
    episode: str = ""
    ignore: str | tuple[str, ...] = ()
    header_line: Whole = 0
    encoding: str = "utf-8-sig"
    decimal: Literal["", ".", ","] = ""
    date_order: Literal["", "day-first", "month-first"] = ""
    time_format: str = ""  # as for strptime
    time_unit: Literal["", "ns", "us", "ms", "s", "min", "h", "d"] = ""  # of times that are numbers
    repeated_times: Literal["refuse", "first", "last", "keep"] = "refuse"
    gap: Annotated[float, Meta(gt=1, le=1e12)] = 10.0  # usual steps; no window crosses a longer pause
    separator: str = ""  # one character, or "tab" or "space"
    # Values that mean "no reading", such as -9999 or "ERR". "flow=0" applies to one column.
    missing: str | float | tuple[str | float, ...] = ()


def split_names(names: str | tuple[str, ...] | list[str]) -> list[str]:
    parts = names.split(",") if isinstance(names, str) else names
    return [name.strip() for name in parts if name.strip()]
