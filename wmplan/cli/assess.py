"""The command that scores a model which was trained elsewhere."""

from pathlib import Path
from typing import Annotated

import typer

import wmplan
from wmplan.cli import display
from wmplan.cli.common import Json, Set, answer, app


@app.command()
def assess(
    model: Annotated[str, typer.Argument(help="module:object, with a method predict(obs, actions, plans).")],
    env: Annotated[str, typer.Option(metavar="ID", help="A task, gym:<id>, dmc:<task> or module:object.")],
    out: Annotated[Path | None, typer.Option(help="The run folder. Default: one under runs/.")] = None,
    seed: Annotated[int | None, typer.Option(help="Chooses the test episodes. Default: 0.")] = None,
    overrides: Set = None,
    as_json: Json = False,
) -> None:
    """Score a model that was trained elsewhere, in any framework. The same command resumes it."""
    answer(lambda: wmplan.assess(model, env, out, seed, overrides or ()), display.run, as_json)
