"""The numbers of an overview as tables."""

from collections.abc import Callable
from typing import Literal

from wmplan.report.aggregate.curves import RATES, SCORES
from wmplan.report.aggregate.overview import OverviewNumbers, QuotedReference
from wmplan.report.aggregate.scores import Aggregate, FinalScores
from wmplan.report.cells import Table, cell, number, percent, title

_QUOTED: tuple[Literal["return", "success", "cost"], ...] = ("return", "success", "cost")


def overview(numbers: OverviewNumbers) -> list[Table]:
    tables = [_final(numbers["scores"])] if numbers["scores"] else []
    if numbers["references"]:
        tables.append(_references(numbers["references"]))
    tables += [_aggregate(aggregate) for aggregate in numbers["aggregates"]]
    if numbers["left_out"]:
        tables.append(Table("Left out of the scores across tasks", [], [[t] for t in numbers["left_out"]]))
    if numbers["differences"]:
        rows = [list(item) for item in numbers["differences"].items()]
        tables.append(Table("Settings that differ", [], rows, folded=True))
    return tables


def _task(row: FinalScores | QuotedReference) -> str:
    return row["task"] + ", pixels" * (row["observation"] == "pixels")


def _style(score: str) -> Callable[[float], str]:
    return percent if score in RATES else number


def _final(groups: list[FinalScores]) -> Table:
    scores = [name for name in SCORES if name == "return" or any(group[name] for group in groups)]
    header = ["task", "agent", "repeat", "seeds", "env steps", "minutes", *map(title, scores)]

    def row(group: FinalScores) -> list[str]:
        unfinished = len(group["unfinished_seeds"])
        seeds = str(len(group["seeds"])) + f" (+{unfinished} unfinished)" * (unfinished > 0)
        start = [_task(group), group["agent"], str(group["action_repeat"]), seeds]
        if group["wall_seconds"] is None:
            return [*start, "", "", *["unfinished"] * len(scores)]
        cells = [f"{group['env_steps']:,}", f"{group['wall_seconds'] / 60:.1f}"]
        return start + cells + [cell(group[name], _style(name)) for name in scores]

    note = (
        "Means of the finished seeds on test episodes, with 95% t intervals over seeds. One seed, or seeds "
        "that tie, give no interval."
    )
    return Table("Final scores", header, [row(g) for g in groups], note)


def _references(quoted: list[QuotedReference]) -> Table:
    scores = [name for name in _QUOTED if any(row[name] is not None for row in quoted)] or [_QUOTED[0]]
    rows = [
        [
            _task(row),
            row["agent"],
            str(row["action_repeat"]),
            f"{row['env_steps']:,}",
            *("no point at these steps" if row[n] is None else cell(row[n], _style(n)) for n in scores),
        ]
        for row in quoted
    ]
    sources = dict.fromkeys(f"{row['agent']}: {row['source']}. {row['caveat']}".strip() for row in quoted)
    return Table("References", ["task", "agent", "repeat", "env steps", *scores], rows, "\n".join(sources))


def _aggregate(aggregate: Aggregate) -> Table:
    rows = [
        [agent, str(figures["runs"]), cell(figures["iqm"], "{:.3f}".format)]
        for agent, figures in aggregate["agents"].items()
    ]
    note = (
        f"On {', '.join(aggregate['tasks'])}. 95% stratified bootstrap intervals, which need two seeds on "
        "every task and are too narrow with only a few."
    )
    return Table(
        f"Across {aggregate['title']}", ["agent", "runs", f"IQM of {aggregate['scale']}"], rows, note
    )
