"""An axis is one way to evaluate a model, with its own settings and its own part of the report.

A built-in axis is a folder beside this file and a line in wmplan/registry.py.
"""

from typing import Any, ClassVar, Protocol, TypedDict, TypeVar

from wmplan.evaluation.context import Context
from wmplan.report.canvas import Drawing
from wmplan.report.cells import Table, cell, percent

__all__ = ["Axis", "Context", "Drawing", "NotApplicable", "Table", "cell", "percent"]

Result = TypeVar("Result")
NO_SIMULATOR = "it needs the simulator of a MuJoCo task"


class NotApplicable(TypedDict):
    not_applicable: str  # completes "Not applicable, since ..."


class Axis(Protocol[Result]):
    """Subclass it as a dataclass whose fields are the axis's settings, and write `score` and `tables`."""

    name: ClassVar[str]
    """The key of its result, and the first part of the name of a threshold on it."""
    rates: ClassVar[tuple[str, ...]] = ()
    """The figures between 0 and 1 that a threshold may name, as dotted paths in which * matches anything."""
    numbers: ClassVar[tuple[str, ...]] = ("*",)
    """The other figures that a threshold may name."""

    def check(self) -> None:
        """Raises `InputError` before any work starts, if the axis cannot run."""
        return None

    def score(self, context: Context) -> Result:
        """Returns anything that JSON can hold."""

    def tables(self, result: Result) -> list[Table]:
        """For the terminal and the report."""

    def figures(self, result: Result) -> list[Drawing]:
        """For the report."""
        return []

    def headline(self, result: Result) -> list[str]:
        """A few lines for the report's table of all axes at a glance."""
        return []

    def value(self, result: Result, path: list[str]) -> float | None:
        """The figure that a threshold names: an interval's mean, or None if it was not measured."""
        found: Any = result
        for key in path:
            found = found.get(key) if isinstance(found, dict) else None
        found = found.get("mean") if isinstance(found, dict) else found
        return found if isinstance(found, int | float) else None
