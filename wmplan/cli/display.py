"""Results as tables in the terminal."""

from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from wmplan.evaluation.comparison import report as comparison
from wmplan.evaluation.video import tables as video_tables
from wmplan.launch.study import report as study
from wmplan.monitoring import tables as monitor_tables
from wmplan.report import axes, cells, sections
from wmplan.report.aggregate import tables as group_tables


def show(command: str, result: dict[str, Any]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    shown, lines = [], []
    if command == "list":
        shown = [
            cells.Table(kind.capitalize(), [], [list(row) for row in rows.items()])
            for kind, rows in result.items()
        ]
    elif command == "compare":
        shown, lines = comparison.tables(result), [f"Report: {Path(result['folder'], 'report.html')}"]
    elif command == "report":
        shown, lines = group_tables.overview(result), [f"Warning: {text}" for text in result["warnings"]]
        lines += [*(f"Exported: {path}" for path in result["exported"]), f"Report: {result['report']}"]
    elif command == "sweep":
        shown, lines = [_sweep(result)], [f"Report: {result['report']}"] if result.get("report") else []
    elif command == "monitor":
        shown = monitor_tables.tables(result, most_alarms=10)
        lines = [*(f"Warning: {text}" for text in result["warnings"]), f"Report: {result['report']}"]
    elif command == "video":
        shown, lines = video_tables.video(result), [f"Report: {result['report']}"]
    elif command == "rate":
        lines = [f"Wrote {result['page']}, with {result['clips']} clips."]
    elif command == "agreement":
        shown = video_tables.agreement(result)
    elif command == "run" and "correlations" in result:
        shown, lines = (
            study.tables(result, every_metric=False),
            [f"Warning: {text}" for text in result["warnings"]],
        )
        lines += [study.headline(result), f"Report: {result['report']}"]
    elif command == "export":
        lines = [f"Wrote {result['episodes']:,} episodes to {result['folder']}, as {result['dataset_id']}."]
    elif command == "bench":
        shown = [_bench(result)]
    elif command == "evaluate":
        shown = axes.tables(result)
    else:
        shown = axes.tables(result)
        lines = [f"Warning: {warning}" for warning in result["warnings"]]
        lines += [sections.headline(result), f"Report: {Path(result['folder'], 'report.html')}"]
    for table in shown:
        console.print(table.title, style="bold")
        if table.rows:
            drawn = Table(*table.header, box=box.SIMPLE_HEAD, show_header=bool(table.header), show_edge=False)
            for row in table.rows:
                drawn.add_row(*row)
            for column in drawn.columns:
                column.overflow = "fold"  # never cut a number short
            console.print(drawn)
        console.print(f"{table.note}\n" if table.note else "")
    for line in lines:
        console.print(line, soft_wrap=True)


def _sweep(result: dict[str, Any]) -> cells.Table:
    rows = [
        [run["name"], run["state"], f"{run['env_steps']:,}", run["error"] or ""] for run in result["runs"]
    ]
    counts = ", ".join(f"{result[state]} {state}" for state in ("done", "running", "waiting", "failed"))
    return cells.Table("Sweep", ["run", "state", "env steps", "error"], rows, counts)


def _bench(result: dict[str, Any]) -> cells.Table:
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
                f"{case[k]:.0f}" for k in ("peak_memory_mb", "peak_device_memory_mb") if case[k]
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
    if result.get("overlap"):
        note += " The cases compiled at once, so compile times are those of a shared machine."
    return cells.Table(
        "Speed", header, rows, note + " Toy sizes: these compare with nothing." * result["quick"]
    )
