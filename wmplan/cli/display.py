"""Results as tables in the terminal."""

from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from wmplan.report import group_tables, tables


def show(command: str, result: dict[str, Any]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    shown, lines = [], []
    if command == "list":
        shown = [
            tables.Table(kind.capitalize(), [], [list(row) for row in rows.items()])
            for kind, rows in result.items()
        ]
    elif command == "compare":
        shown, lines = tables.comparison(result), [f"Report: {Path(result['folder'], 'report.html')}"]
    elif command == "report":
        shown, lines = group_tables.overview(result), [f"Warning: {text}" for text in result["warnings"]]
        lines += [*(f"Exported: {path}" for path in result["exported"]), f"Report: {result['report']}"]
    else:
        shown = tables.scores(result)
    if command == "run":
        lines = [f"Warning: {warning}" for warning in result["warnings"]]
        lines += [tables.headline(result), f"Report: {Path(result['folder'], 'report.html')}"]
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
