"""The commands that train and score runs."""

from pathlib import Path
from typing import Annotated, Any

import typer

import wmplan
from wmplan.cli import display
from wmplan.cli.common import Episodes, Export, Json, Runs, Set, answer, app, option


@app.command()
def run(
    experiment: Annotated[str | None, typer.Argument(help="From `wmplan list`, or a TOML file.")] = None,
    env: Annotated[str | None, option("ID", "Short for --set env.id=ID.")] = None,
    out: Annotated[Path | None, typer.Option(help="The run folder. Default: one under runs/.")] = None,
    seed: Annotated[int | None, typer.Option(help="Default: the experiment's seed.")] = None,
    overrides: Set = None,
    as_json: Json = False,
) -> None:
    """Train, plan, score and report. The same command resumes a stopped run."""
    answer(lambda: wmplan.run(experiment, out, seed, overrides or (), env=env), display.run, as_json)


@app.command()
def assess(
    model: Annotated[str, typer.Argument(help="module:object, with a method predict(obs, actions, plans).")],
    env: Annotated[str, option("ID", "A task, gym:<id>, dmc:<task> or module:object.")],
    out: Annotated[Path | None, typer.Option(help="The run folder. Default: one under runs/.")] = None,
    seed: Annotated[int | None, typer.Option(help="Chooses the test episodes. Default: 0.")] = None,
    overrides: Set = None,
    as_json: Json = False,
) -> None:
    """Score a model that was trained elsewhere, in any framework. The same command resumes it."""
    answer(lambda: wmplan.assess(model, env, out, seed, overrides or ()), display.run, as_json)


@app.command()
def compare(
    runs: Runs,
    planners: Annotated[
        str | None, option("A,B", "Default: all that can work; of several models, their own.")
    ] = None,
    policies: Annotated[
        str | None, option("MODULE:OBJECT,...", "Also score these policies of your own.")
    ] = None,
    episodes: Episodes = None,
    budget: Annotated[int | None, typer.Option(help="Model steps for each decision.")] = None,
    budgets: Annotated[str | None, option("N,N", "Also sweep these budgets.")] = None,
    horizons: Annotated[str | None, option("N,N", "Also sweep these horizons.")] = None,
    plans: Annotated[
        int | None, option("N", "Plans for each decision, at every horizon. Sets the budget.")
    ] = None,
    checkpoints: Annotated[
        int | None, option("N", "Play this many checkpoints along the run's training.")
    ] = None,
    cost_budgets: Annotated[
        str | None, option("N,N", "Also sweep these values of objective.cost_budget.")
    ] = None,
    split: Annotated[str, typer.Option(help="Episodes to play: test, or validation for tuning.")] = "test",
    out: Annotated[Path | None, typer.Option(help="Folder for the results. Default: the first run.")] = None,
    export: Export = None,
    overrides: Set = None,
    as_json: Json = False,
) -> None:
    """Compare planners, models, or the checkpoints of a run, on the same episodes."""
    options: dict[str, Any] = {"budgets": budgets, "horizons": horizons, "split": split, "out": out}
    options |= {"policies": policies, "cost_budgets": cost_budgets, "export": export}
    options |= {"checkpoints": checkpoints, "plans": plans}
    answer(
        lambda: wmplan.compare(runs, planners, episodes, budget, overrides=overrides or (), **options),
        display.compare,
        as_json,
    )


@app.command()
def evaluate(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    axes: Annotated[
        str | None,
        typer.Option(
            metavar="A,B",
            help="Default: utility,controls,decisions,fidelity,plausibility. Also reasoning, shift, roles, "
            "video, verdict, or your own as module:object.",
        ),
    ] = None,
    policies: Annotated[
        str | None, option("MODULE:OBJECT,...", "Rank these policies inside the model.")
    ] = None,
    episodes: Episodes = None,
    out: Annotated[Path | None, typer.Option(help="Folder to save and draw the results in.")] = None,
    overrides: Set = None,
    as_json: Json = False,
) -> None:
    """Score a trained run again. It exits with 1 if a threshold in [qualify] is not met."""
    result = answer(
        lambda: wmplan.evaluate(run, axes, episodes, overrides or (), policies=policies, out=out),
        lambda scores: display.evaluate(scores, axes),
        as_json,
    )
    checks = result.get("qualification", {}).get("checks", [])
    if failed := [check for check in checks if not check["passed"]]:
        for check in failed:
            has = "not measured" if check["value"] is None else f"{check['value']:.4g}"
            needs = f"{check['bound'].replace('_', ' ')} {check['threshold']:g}"
            typer.echo(f"Not qualified: {check['figure']} is {has}, and must be {needs}.", err=True)
        raise typer.Exit(1)


@app.command()
def report(
    runs: Runs,
    out: Annotated[Path | None, typer.Option(help="The HTML file. Default: report.html.")] = None,
    reference: Annotated[
        list[Path] | None, option("FILE", "Also draw a score file of DreamerV3 or TD-MPC2, or a curves.csv.")
    ] = None,
    published: Annotated[bool, typer.Option(help="Draw the published means of public suites.")] = True,
    export: Export = None,
    as_json: Json = False,
) -> None:
    """Draw run folders as one self-contained HTML file, with curves and scores over seeds and tasks."""
    from wmplan.report import page

    options: dict[str, Any] = {"references": reference or (), "published": published, "export": export}
    answer(lambda: page.report(runs, out, **options), display.report, as_json)


@app.command()
def sweep(
    experiment: Annotated[str, typer.Argument(help="An experiment or a sweep: a name, or a TOML file.")],
    out: Annotated[Path, typer.Option(help="The sweep's folder.")],
    seeds: Annotated[str | None, option("N,N", "Or a range, such as 0-7.")] = None,
    tasks: Annotated[str | None, option("A,B", "Values of env.id.")] = None,
    agents: Annotated[str | None, option("A,B", "Agent presets.")] = None,
    grid: Annotated[list[str] | None, option("KEY=A,B", "Vary a config key.")] = None,
    launcher: Annotated[str, typer.Option(help="local or slurm.")] = "local",
    jobs: Annotated[int | None, typer.Option(help="Processes at once. Default: by cores or GPUs.")] = None,
    together: Annotated[int, typer.Option(help="Seeds that train in one program.")] = 1,
    status: Annotated[bool, typer.Option("--status", help="Show each run's state; start nothing.")] = False,
    overrides: Set = None,
    as_json: Json = False,
) -> None:
    """Run tasks x agents x grid x seeds, and report on them. The same command resumes what is left."""
    options: dict[str, Any] = {"tasks": tasks, "agents": agents, "overrides": overrides or ()}
    options |= {"jobs": jobs, "together": together, "status_only": status}
    result = answer(
        lambda: wmplan.sweep(experiment, out, seeds, grid or (), launcher, **options), display.sweep, as_json
    )
    if result["failed"]:
        typer.echo(f"Error: {result['failed']} of {len(result['runs'])} runs failed.", err=True)
        raise typer.Exit(1)
