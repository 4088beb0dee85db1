"""The axes' parts of a report and of the terminal's output, from their stored results."""

from collections.abc import Collection, Mapping
from typing import Any, Protocol, TypedDict

import matplotlib
import msgspec

from wmplan import registry
from wmplan.report.canvas import DRAWING, STYLE, Drawing, Picture, as_pictures
from wmplan.report.cells import Table, cell
from wmplan.report.controls import beside_controls

Scores = dict[str, Any]  # by the name of an axis, its own type of result
PRESENTED = "presented"  # the key under which scores hold a `Presentation` of each of the user's own axes
USUAL = ("utility", "controls", "decisions", "fidelity", "plausibility")  # every run is scored on these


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


def names(scores: Mapping[str, Any]) -> list[str]:
    """Of the axes that a summary or an evaluation holds."""
    return [*_built_in(scores), *scores.get(PRESENTED, {})]


def extra_names(scores: Mapping[str, Any]) -> list[str]:
    """Of the axes that are scored only on request."""
    return [name for name in names(scores) if name not in USUAL]


def headlines(scores: Mapping[str, Any]) -> dict[str, list[str]]:
    found = {name: axis.headline(scores[name]) for name, axis in _built_in(scores).items()}
    found |= {name: presentation.headline for name, presentation in _stored(scores).items()}
    return {name: lines for name, lines in found.items() if lines}


def tables_of(scores: Mapping[str, Any], chosen: Collection[str]) -> list[Table]:
    """The tables of the `chosen` axes."""
    built_in = [axis.tables(scores[name]) for name, axis in _built_in(scores).items() if name in chosen]
    stored = [presentation.tables for name, presentation in _stored(scores).items() if name in chosen]
    return [table for own in built_in + stored for table in own]


def summary_tables(scores: Mapping[str, Any]) -> list[Table]:
    """One table stands for the usual axes, whose own are folded. What the user asked for stays open."""
    glance = _at_a_glance(scores)
    usual = tables_of(scores, USUAL)
    if beside := beside_controls(scores):
        opening, details = [beside], glance + usual
    else:
        opening, details = glance, usual
    asked_for = qualification(scores) + tables_of(scores, extra_names(scores))
    return opening + asked_for + [table._replace(folded=True) for table in details]


def every_table(scores: Mapping[str, Any]) -> list[Table]:
    return tables_of(scores, names(scores)) + qualification(scores)


def pictures(scores: Mapping[str, Any]) -> list[Picture]:
    drawings = [drawing for name, axis in _built_in(scores).items() for drawing in axis.figures(scores[name])]
    return as_pictures(drawings) + [picture for own in _stored(scores).values() for picture in own.pictures]


def _at_a_glance(scores: Mapping[str, Any]) -> list[Table]:
    """A row for each axis. They are never added up."""
    rows = [[name, "\n".join(lines)] for name, lines in headlines(scores).items()]
    return [Table("At a glance", [], rows)] if rows else []


def requirement(check: Check) -> str:
    return f"{check['bound'].replace('_', ' ')} {check['threshold']:g}"


def qualification(scores: Mapping[str, Any]) -> list[Table]:
    """Empty if there are no thresholds."""
    result: Qualification | None = scores.get("qualification")
    if not result:
        return []
    rows = [
        [check["figure"], requirement(check), cell(check["value"]), "passed" if check["passed"] else "FAILED"]
        for check in result["checks"]
    ]
    note = f"Not checked, since their axes were not scored: {', '.join(result['unchecked'])}."
    return [Table("Qualification", ["", "needs", "has", ""], rows, note * bool(result["unchecked"]))]
