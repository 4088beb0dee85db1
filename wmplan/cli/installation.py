"""The commands that extend, measure and list this installation."""

from pathlib import Path
from typing import Annotated

import typer

import wmplan
from wmplan.cli import display
from wmplan.cli.common import Json, answer, app, option


@app.command()
def install(
    suite: Annotated[str, typer.Argument(help="metaworld, safety, swm or robotics.")],
    python: Annotated[Path | None, typer.Option(help="The Python to build on. Default: found by uv.")] = None,
    as_json: Json = False,
) -> None:
    """Install a benchmark suite in an interpreter of its own."""
    answer(lambda: wmplan.install(suite, python), lambda done: display.install(done, suite), as_json)


@app.command()
def bench(
    cases: Annotated[str | None, option("A,B", "Default: all.")] = None,
    precision: Annotated[
        str, typer.Option(help="float32 or bfloat16. Default: that of a default run.")
    ] = "auto",
    quick: Annotated[bool, typer.Option("--quick", help="Toy sizes, to check a set-up.")] = False,
    overlap: Annotated[
        bool, typer.Option("--overlap", help="Compile all cases at once. For a GPU with many cores.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Measure planning and training speed on this machine. It takes minutes."""
    answer(lambda: wmplan.bench(cases, precision, quick=quick, overlap=overlap), display.bench, as_json)


@app.command("list")
def list_names(as_json: Json = False) -> None:
    """Show the tasks, models, agents, planners, axes, experiments and sweeps."""
    from wmplan.experiment.listing import available

    answer(available, display.names, as_json)
