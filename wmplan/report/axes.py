"""The axes' parts of a report and of the terminal's output, from their stored results."""

from collections.abc import Mapping
from typing import Any, Protocol, TypedDict

import matplotlib
import msgspec

from wmplan import registry
from wmplan.report.canvas import DRAWING, STYLE, Drawing, Picture, as_pictures
from wmplan.report.cells import Table, cell

Scores = dict[str, Any]  # by the name of an axis, its own type of result
PRESENTED = "presented"  # the key under which scores hold a `Presentation` of each of the user's own axes


class Presenter(Protocol):
    """The part of an `Axis` that a report needs."""

    def tables(self, result: Any) -> list[Table]: ...
    def figures(self, result: Any) -> list[Drawing]: ...
    def headline(self, result: Any) -> list[str]: ...


class Presentation(msgspec.Struct):
    headline: list[str]
    tables: list[Table]
    pictures: list[Picture]


class Check(TypedDict):
    figure: str
    bound: str  # "at_least" or "at_most"
    threshold: float
    value: float | None
    passed: bool


class Qualification(TypedDict):
    passed: bool | None  # None if none failed but some were not checked
    failed: list[str]
    unchecked: list[str]
    checks: list[Check]


def present(axis: Presenter, result: Any) -> Any:
    """A `Presentation` as JSON holds it."""
    shown = [
        table._replace(header=[*map(str, table.header)], rows=[[*map(str, row)] for row in table.rows])
        for table in axis.tables(result)
    ]
    with DRAWING, matplotlib.rc_context(STYLE):
        presentation = Presentation(axis.headline(result), shown, as_pictures(axis.figures(result)))
    return msgspec.json.decode(msgspec.json.encode(presentation))


def _built_in(scores: Mapping[str, Any]) -> dict[str, Presenter]:
    return {name: registry.find("axis", name)() for name in registry.BUILT_IN["axis"] if name in scores}


def _stored(scores: Mapping[str, Any]) -> dict[str, Presentation]:
    return msgspec.convert(scores.get(PRESENTED, {}), dict[str, Presentation])


def tables(scores: Mapping[str, Any]) -> list[Table]:
    """Of the axes that a summary or an evaluation holds. They stand side by side, and are never added up."""
    axes, stored = _built_in(scores), _stored(scores)
    headlines = {name: axis.headline(scores[name]) for name, axis in axes.items()}
    headlines |= {name: presentation.headline for name, presentation in stored.items()}
    columns = {name: "\n".join(lines) for name, lines in headlines.items() if lines}
    return [
        *[Table("At a glance", ["", *columns], [["", *columns.values()]])] * (len(columns) > 2),
        *(table for name, axis in axes.items() for table in axis.tables(scores[name])),
        *(table for presentation in stored.values() for table in presentation.tables),
        *([_qualification(scores["qualification"])] if "qualification" in scores else []),
    ]


def pictures(scores: Mapping[str, Any]) -> list[Picture]:
    drawings = [drawing for name, axis in _built_in(scores).items() for drawing in axis.figures(scores[name])]
    return as_pictures(drawings) + [picture for own in _stored(scores).values() for picture in own.pictures]


def _qualification(result: Qualification) -> Table:
    rows = [
        [
            check["figure"],
            f"{check['bound'].replace('_', ' ')} {check['threshold']:g}",
            cell(check["value"]),
            "passed" if check["passed"] else "FAILED",
        ]
        for check in result["checks"]
    ]
    note = f"Not checked, since their axes were not scored: {', '.join(result['unchecked'])}."
    return Table("Qualification", ["", "needs", "has", ""], rows, note * bool(result["unchecked"]))
