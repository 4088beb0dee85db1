"""The axis `controls`."""

from dataclasses import dataclass
from typing import ClassVar

from wmplan.evaluation.axis import Axis, Context, Table
from wmplan.evaluation.utility import report
from wmplan.evaluation.utility.scores import UtilityFigures, summarise
from wmplan.report.controls import TITLES

ByControl = dict[str, UtilityFigures]  # "random", "idle" and, where there is one, "actor"


@dataclass(frozen=True)
class Controls(Axis[ByControl]):
    """Random actions, doing nothing and the actor alone, on the agent's episodes."""

    name: ClassVar[str] = "controls"
    numbers: ClassVar[tuple[str, ...]] = ()

    def score(self, context: Context) -> ByControl:
        return {name: summarise([rows]) for name, rows in context.control_rows.items()}

    def tables(self, result: ByControl) -> list[Table]:
        if not result:
            return []
        return [report.table({TITLES[name]: own for name, own in result.items()})._replace(title="Controls")]
