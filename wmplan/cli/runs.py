"""The commands that train and score runs."""

from pathlib import Path
from typing import Annotated, Any

import typer

import wmplan
from wmplan.cli import display
from wmplan.cli.common import Episodes, Json, Runs, Set, answer, app


@app.command()
def run(
    experiment: Annotated[str, typer.Argument(help="A name from `wmplan list`, or a TOML file.")],
    out: Annotated[Path | None, typer.Option(help="The run folder. Default: one under runs/.")] = None,
    seed: Annotated[int | None, typer.Option(help="Default: the experiment's seed.")] = None,
    overrides: Set = None,
    as_json: Json = False,
) -> None:
    """Train, plan, score and report. The same command resumes a stopped run."""
    answer(lambda: wmplan.run(experiment, out, seed, overrides or ()), display.run, as_json)


@app.command()
def compare(
    runs: Runs,
    planners: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="Default: all that can work; of several models, their own."),
    ] = None,
    policies: Annotated[
        str | None, typer.Option(metavar="MODULE:OBJECT,...", help="Also score these policies of your own.")
    ] = None,
    episodes: Episodes = None,
    budget: Annotated[int | None, typer.Option(help="Model steps for each decision.")] = None,
    budgets: Annotated[str | None, typer.Option(metavar="N,N", help="Also sweep these budgets.")] = None,
    horizons: Annotated[str | None, typer.Option(metavar="N,N", help="Also sweep these horizons.")] = None,
    plans: Annotated[
        int | None,
        typer.Option(metavar="N", help="Plans for each decision, at every horizon. Sets the budget."),
    ] = None,
    checkpoints: Annotated[
        int | None, typer.Option(metavar="N", help="Play this many checkpoints along the run's training.")
    ] = None,
    cost_budgets: Annotated[
        str | None, typer.Option(metavar="N,N", help="Also sweep these values of objective.cost_budget.")
    ] = None,
    split: Annotated[str, typer.Option(help="Episodes to play: test, or validation for tuning.")] = "test",
    out: Annotated[Path | None, typer.Option(help="Folder for the results. Default: the first run.")] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write PNG, PDF, CSV, LaTeX and Markdown.")
    ] = None,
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
        str | None, typer.Option(metavar="MODULE:OBJECT,...", help="Rank these policies inside the model.")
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
    if failed := [
        check for check in result.get("qualification", {}).get("checks", []) if not check["passed"]
    ]:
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
        list[Path] | None,
        typer.Option(metavar="FILE", help="Also draw a score file of DreamerV3 or TD-MPC2, or a curves.csv."),
    ] = None,
    published: Annotated[bool, typer.Option(help="Draw the published means of public suites.")] = True,
    export: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write PNG, PDF, CSV, LaTeX and Markdown.")
    ] = None,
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
    seeds: Annotated[str | None, typer.Option(metavar="N,N", help="Or a range, such as 0-7.")] = None,
    tasks: Annotated[str | None, typer.Option(metavar="A,B", help="Values of env.id.")] = None,
    agents: Annotated[str | None, typer.Option(metavar="A,B", help="Agent presets.")] = None,
    grid: Annotated[list[str] | None, typer.Option(metavar="KEY=A,B", help="Vary a config key.")] = None,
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


@app.command()
def bench(
    cases: Annotated[str | None, typer.Option(metavar="A,B", help="Default: all.")] = None,
    precision: Annotated[
        str, typer.Option(help="float32 or bfloat16. Default: that of a default run.")
    ] = "auto",
    quick: Annotated[bool, typer.Option("--quick", help="Toy sizes, to check a set-up.")] = False,
    as_json: Json = False,
    overlap: Annotated[
        bool, typer.Option("--overlap", help="Compile all cases at once. For a GPU with many cores.")
    ] = False,
) -> None:
    """Measure planning and training speed on this machine. It takes minutes."""
    answer(lambda: wmplan.bench(cases, precision, quick=quick, overlap=overlap), display.bench, as_json)


@app.command("list")
def list_names(as_json: Json = False) -> None:
    """Show the tasks, models, agents, planners, axes, experiments and sweeps."""
    from wmplan.experiment.listing import available

    answer(available, display.names, as_json)
