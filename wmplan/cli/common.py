"""What every command shares: its options, its output and its exit status."""

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from wmplan.cli.display import Output, show
from wmplan.core.errors import InputError, RunError

Result = TypeVar("Result")

app = typer.Typer(
    help="Is this world model good enough to act on? Train it, plan in it, and measure.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def option(metavar: str, help: str) -> Any:
    """An option whose help text states its default, if it has one."""
    return typer.Option(metavar=metavar, help=help, show_default=False)


Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Set = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a config key.")]
Episodes = Annotated[int | None, typer.Option(help="Held-out episodes. Default: the run's eval.episodes.")]
Export = Annotated[Path | None, option("DIR", "Also write PNG, PDF, CSV, LaTeX and Markdown.")]
Runs = Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run folders.")]


def answer(job: Callable[[], Result], display: Callable[[Result], Output], as_json: bool) -> Result:
    """Runs `job` and prints its result. Bad input exits with 2, and a failed run with 1."""
    try:
        with redirect_stdout(sys.stderr):  # a user's env may print, and stdout is for the result alone
            result = job()
    except (InputError, RunError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
    if as_json:
        typer.echo(json.dumps(result, allow_nan=False))
    else:
        show(display(result))
    return result
