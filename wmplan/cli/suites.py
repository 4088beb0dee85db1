"""The command that installs a benchmark suite."""

from pathlib import Path
from typing import Annotated

import typer

import wmplan
from wmplan.cli.common import Json, answer, app
from wmplan.cli.display import Output
from wmplan.envs.remote.suites import SUITES


@app.command()
def install(
    suite: Annotated[str, typer.Argument(help="metaworld, safety or robotics.")],
    python: Annotated[Path | None, typer.Option(help="The Python to build on. Default: found by uv.")] = None,
    as_json: Json = False,
) -> None:
    """Install a benchmark suite in an interpreter of its own."""
    answer(
        lambda: wmplan.install(suite, python),
        lambda done: Output(
            lines=[f"Installed for {done['python']}. Use --set env.id={SUITES[suite].usage}"]
        ),
        as_json,
    )
