"""A table of plain text, and the ways in which numbers are written in one."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from wmplan.metrics.intervals import Interval

NOT_MEASURED = "not measured"


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""
    sortable: bool = False
    folded: bool = False  # the page shows only its title until it is opened


def percent(value: float) -> str:
    return f"{100 * value:.1f}%"


def points(value: float) -> str:
    """A difference of two rates, in percentage points."""
    return f"{100 * value:+.1f}"


def two(value: float) -> str:
    return f"{value:.2f}"


def number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def cell(value: float | Interval | None, write: Callable[[float], str] = number) -> str:
    """`write` formats each number."""
    if value is None:
        return NOT_MEASURED
    if not isinstance(value, dict):
        return write(value)
    low, high = value["low"], value["high"]
    bounds = "no interval" if low is None or high is None else f"{write(low)} to {write(high)}"
    return f"{write(value['mean'])} ({bounds})"


def title(name: str) -> str:
    return name.replace("_", " ")


def applicable(entries: Mapping[str, Any] | None) -> dict[str, Any]:
    """Leaves out each entry that is a `NotApplicable`."""
    return {name: entry for name, entry in (entries or {}).items() if "not_applicable" not in entry}


def not_applicable_note(entries: Mapping[str, Any]) -> str:
    names: dict[str, list[str]] = {}
    for name, entry in entries.items():
        if "not_applicable" in entry:
            names.setdefault(entry["not_applicable"], []).append(title(name))
    return "".join(
        f"\n{', '.join(found)}: not applicable, since {reason}." for reason, found in names.items()
    )
