"""Results in the terminal: for each command, a function from its result to tables and lines.

Each function imports what it needs, so that `wmplan --help` imports nothing heavy.
"""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

if TYPE_CHECKING:
    from rich.console import Console

    from wmplan.evaluation.comparison.results import Comparison
    from wmplan.evaluation.plausibility.videos.results import ExportedPairs, SurpriseScores
    from wmplan.evaluation.video.results import Agreement, FolderScores, RatingPage
    from wmplan.experiment.export import Exported
    from wmplan.experiment.results import Summary
    from wmplan.launch.bench.results import BenchResult
    from wmplan.launch.study.results import StudyResult
    from wmplan.launch.suites import Installed
    from wmplan.launch.sweep.command import SweepResult
    from wmplan.monitoring.results import MonitorResult
    from wmplan.report.axes import Scores
    from wmplan.report.cells import Table
    from wmplan.report.page import Report
    from wmplan.runs.summary import Verdict

_WITH_PATHS = ("Report: ", "Exported: ", "Wrote ")  # never wrapped, so that the path can be copied


class Output(NamedTuple):
    tables: Sequence[Table] = ()
    lines: Sequence[str] = ()  # printed after the tables
    verdict: Verdict | None = None  # printed before them
    conclusion: Sequence[str] = ()  # printed before the verdict
    before: Output | None = None  # printed first, so that it does not scroll the rest away


def show(output: Output) -> None:
    from rich.console import Console

    if output.before:
        show(output.before)
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    if output.conclusion:
        _show_list(console, "Conclusion", output.conclusion)
    if output.verdict:
        _show_list(console, f"Verdict: {output.verdict['label']}", output.verdict["reasons"])
    for table in output.tables:
        _show_table(console, table)
    for line in output.lines:
        console.print(line if line.startswith(_WITH_PATHS) else _wrapped(console, line), soft_wrap=True)


def _wrapped(console: Console, text: str) -> str:
    """Broken between words in a terminal, and left on one line for a log or a pipe."""
    if not console.is_terminal:
        return text
    return textwrap.fill(
        text, console.width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )


def _show_list(console: Console, heading: str, sentences: Sequence[str]) -> None:
    console.print(heading, style="bold")
    for sentence in sentences:
        console.print(_wrapped(console, f"- {sentence}"), soft_wrap=True)
    console.print()


def _show_table(console: Console, table: Table) -> None:
    from rich import box
    from rich.table import Table as RichTable

    if table.title:
        console.print(table.title, style="bold")
    if table.rows:
        drawn = RichTable(
            *table.header,
            box=box.SIMPLE_HEAD,
            show_header=bool(table.header),
            show_edge=False,
            padding=(0, 0, 0, 1),
        )
        for row in table.rows:
            drawn.add_row(*row)
        for column in drawn.columns:
            column.overflow = "fold"  # never cut a number short
        console.print(drawn)
    console.print(f"{table.note}\n" if table.note else "")


def _warnings(texts: Sequence[str]) -> list[str]:
    return [f"Warning: {text}" for text in texts]


def _report_in(folder: str) -> str:
    return f"Report: {Path(folder, 'report.html')}"


def run(result: Summary | StudyResult) -> Output:
    """The output ends with the verdict, the agent beside its controls, and the report's path."""
    from wmplan.launch.study import report as study
    from wmplan.report import axes, brief, sections

    if "correlations" in result:
        findings = cast("StudyResult", result)
        lines = [*_warnings(findings["warnings"]), study.headline(findings), f"Report: {findings['report']}"]
        return Output(study.tables(findings, every_metric=False), lines)
    opening = [sections.headline(result), *brief.warnings(result["warnings"]), *brief.thresholds(result), ""]
    before = Output(axes.tables_of(result, axes.extra_names(result)), opening)
    judged = _judged(result)
    return judged._replace(lines=[*judged.lines, _report_in(result["folder"])], before=before)


def _judged(scores: Mapping[str, Any]) -> Output:
    from wmplan.report import brief
    from wmplan.report.controls import beside_controls

    if table := beside_controls(scores, narrow=True):
        return Output([table._replace(title="")], verdict=scores.get("verdict"))
    return Output(lines=brief.forecasts(scores), verdict=scores.get("verdict"))


def compare(result: Comparison) -> Output:
    from wmplan.evaluation.comparison.tables import tables

    exported = [f"Exported: {folder}"] if (folder := result.get("exported")) else []
    lines = [*_warnings(result["warnings"]), *exported, _report_in(result["folder"])]
    shown = [table for table in tables(result) if not table.folded]
    return Output(shown, lines, result.get("verdict"), result["conclusion"])


def evaluate(result: Scores, named: str | None = None) -> Output:
    """`named` is the value of --axes. An axis that was scored only for the verdict gets no table."""
    from wmplan.config.overrides import listed
    from wmplan.report import axes

    if "verdict" not in result:
        return Output(axes.every_table(result))
    shown = [*listed(named), *axes.extra_names(result)]
    return _judged(result)._replace(before=Output(axes.tables_of(result, shown) + axes.qualification(result)))


def report(result: Report) -> Output:
    from wmplan.report.aggregate.tables import overview

    exported = [f"Exported: {path}" for path in result["exported"]]
    lines = [*_warnings(result["warnings"]), *exported, f"Report: {result['report']}"]
    return Output(overview(result), lines)


def sweep(result: SweepResult) -> Output:
    from wmplan.report.cells import Table

    rows = [
        [run["name"], run["state"], f"{run['env_steps']:,}", run["error"] or ""] for run in result["runs"]
    ]
    counts = "{done} done, {running} running, {waiting} waiting, {failed} failed".format_map(result)
    table = Table("Sweep", ["run", "state", "env steps", "error"], rows, counts)
    return Output([table], [f"Report: {result['report']}"] if result.get("report") else [])


def bench(result: BenchResult) -> Output:
    from wmplan.report import cells

    header = ["case", "shape", "rate", "ms each", "GFLOP/s", "of ceiling", "compile (s)", "peak (MB)"]
    rows = [
        [
            name,
            ", ".join(f"{key.replace('_', ' ')} {value:,}" for key, value in case["shape"].items()),
            f"{cells.cell(case['per_second'])} {case['unit']}s/s",
            *(cells.cell(case[key]) for key in ("ms_each", "gflops")),
            cells.percent(case["share_of_ceiling"]),
            cells.cell(case["compile_seconds"]),
            ", device ".join(
                f"{mb:.0f}" for mb in (case["peak_memory_mb"], case["peak_device_memory_mb"]) if mb
            ),
        ]
        for name, case in result["cases"].items()
    ]
    machine = result["environment"]
    note = (
        f"{machine['device']['count']} x {machine['device']['kind']}, {machine['cores']} cores, in "
        f"{result['precision']}. One large matrix product on one device reaches "
        f"{result['ceiling_gflops']:,.0f} GFLOP/s."
    )
    if result["overlap"]:
        note += " The cases compiled at once, so compile times are those of a shared machine."
    if result["quick"]:
        note += " Toy sizes: these compare with nothing."
    return Output([cells.Table("Speed", header, rows, note)])


def install(result: Installed, suite: str) -> Output:
    from wmplan.envs.remote.suites import SUITES

    return Output(lines=[f"Installed for {result['python']}. Use --set env.id={SUITES[suite].usage}"])


def names(result: dict[str, dict[str, str]]) -> Output:
    from wmplan.report.cells import Table

    return Output([Table(kind.capitalize(), [], [*map(list, rows.items())]) for kind, rows in result.items()])


def monitor(result: MonitorResult) -> Output:
    from wmplan.monitoring.tables import conclusions, tables

    lines = [*_warnings(result["warnings"]), *conclusions(result), f"Report: {result['report']}"]
    return Output(tables(result, max_alarms=10), lines)


def export(result: Exported) -> Output:
    written = f"Wrote {result['episodes']:,} episodes to {result['folder']}, as {result['dataset_id']}."
    return Output(lines=[written])


def video(result: FolderScores) -> Output:
    from wmplan.evaluation.video import tables

    return Output(tables.video(result), [f"Report: {result['report']}"])


def pairs(result: ExportedPairs) -> Output:
    skipped = [f"{kind}: not applicable, since {why}." for kind, why in result["not_applicable"].items()]
    counts = result["pairs"]
    written = f"Wrote {sum(counts.values()):,} pairs of {len(counts)} kind(s) to {result['folder']}."
    return Output(lines=[*skipped, written])


def surprise(result: SurpriseScores) -> Output:
    from wmplan.evaluation.plausibility.videos.report import tables

    lines = [*_warnings(result["warnings"]), f"Scored by {result['scorer']}.", f"Report: {result['report']}"]
    return Output(tables(result), lines)


def rate(result: RatingPage) -> Output:
    return Output(lines=[f"Wrote {result['page']}, with {result['clips']} clips."])


def agreement(result: Agreement) -> Output:
    from wmplan.evaluation.video import tables

    return Output(tables.agreement(result))
