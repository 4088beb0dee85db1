"""The axis `utility`."""

from dataclasses import dataclass
from typing import ClassVar

from wmplan.evaluation.axis import Axis, Context, Table
from wmplan.evaluation.utility import report
from wmplan.evaluation.utility.scores import RATES, FigureName, UtilityFigures, summarise
from wmplan.report.cells import cell, percent, title

ByAgent = dict[str, UtilityFigures]  # a run has one entry, under the name of its planner


@dataclass(frozen=True)
class Utility(Axis[ByAgent]):
    """Success, collisions and return of the agent in the real env."""

    name: ClassVar[str] = "utility"
    rates: ClassVar[tuple[str, ...]] = (*RATES, "success_any", "success_last", "ended_early")
    numbers: ClassVar[tuple[str, ...]] = ("return", "cost", "steps_to_success")

    def score(self, context: Context) -> ByAgent:
        return {context.config.agent.planner: summarise([context.rollouts.rows])}

    def tables(self, result: ByAgent) -> list[Table]:
        return [report.table(result)]

    def headline(self, result: ByAgent) -> list[str]:
        (figures,) = result.values()
        rates: list[FigureName] = ["safe_success", "success", "collision"]
        return [
            *(f"{title(name)}: {percent(rate['mean'])}" for name in rates if (rate := figures[name])),
            f"return: {cell(figures['return']['mean'] if figures['return'] else None)}",
        ]

    def value(self, result: ByAgent, path: list[str]) -> float | None:
        return super().value(result, [*result, *path])
