"""The axis `utility`."""

from dataclasses import dataclass
from typing import Any, ClassVar

from wmplan.evaluation.axis import Axis, Context, Table
from wmplan.evaluation.utility import report
from wmplan.evaluation.utility.scores import RATES, summarise
from wmplan.report.cells import cell, percent, title

ByAgent = dict[str, Any]


@dataclass(frozen=True)
class Utility(Axis[ByAgent]):
    """Success, collisions and return of the agent in the real env."""

    name: ClassVar[str] = "utility"
    rates: ClassVar[tuple[str, ...]] = RATES
    numbers: ClassVar[tuple[str, ...]] = ("return", "steps_to_success")

    def score(self, context: Context) -> ByAgent:
        return {context.config.agent.planner: summarise([context.rollouts.rows])}

    def tables(self, result: ByAgent) -> list[Table]:
        return [report.table(result)]

    def headline(self, result: ByAgent) -> list[str]:
        (figures,) = result.values()
        rates = [name for name in ("safe_success", "success", "collision") if figures[name]]
        return [
            *(f"{title(name)}: {percent(figures[name]['mean'])}" for name in rates),
            f"return: {cell(figures['return'] and figures['return']['mean'])}",
        ]

    def value(self, result: ByAgent, path: list[str]) -> float | None:
        return super().value(result, [*result, *path])
