"""Which cheap metric ranks models as their closed-loop performance does?

Usage: python benchmarks/predicts_utility.py [TASK...] [--seed N]    It resumes, and prints Markdown tables.

Each task has 20 trained models (checkpoints of four runs) and some that are broken on purpose. All get the
same planner. Metrics come from validation episodes, and performance from test episodes.
"""

import argparse
import json
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from broken_models import broken
from scipy import stats
from shared_candidates import rank_correlations

import wmplan
from wmplan import metrics
from wmplan.core.seeds import Stream
from wmplan.evaluation.comparison.errors import shared_errors
from wmplan.evaluation.context import Context, make_runner
from wmplan.evaluation.decisions.axis import Decisions
from wmplan.evaluation.fidelity.curves import error_curves
from wmplan.evaluation.forecaster import Forecaster
from wmplan.evaluation.utility.scores import EpisodeRow, column
from wmplan.experiment import assembly
from wmplan.experiment.stored import StoredRun, open_run
from wmplan.report.cells import cell, two
from wmplan.runs.checkpoints import Checkpoints

OUT = Path("runs/benchmark/predicts-utility")
RECIPES = Path(__file__).parent / "recipes"  # none has a critic, so that only the model differs
VALIDATION_EPISODES = 20
CHECKPOINTS = 8, 4, 4, 4  # of each run
# Nothing is scored in training, and every round leaves a checkpoint.
TRAINING = {
    "train": {"checkpoint_every": 1, "keep_checkpoints": 1000},
    "eval": {"every": 10**9, "validation_episodes": 1, "episodes": 1, "pairs": 2},
}
SMALL_HYBRID = {"models.hybrid": {"hidden": 16, "regions": 8, "openings": 4}}
SMALL_RSSM = {"models.rssm": {"deter": 8, "hidden": 16, "head_hidden": 16}}
RSSM, HYBRID, ENSEMBLE = ({"model.kind": kind} for kind in ("rssm", "hybrid", "ensemble"))


class Task(NamedTuple):
    recipe: str
    settings: dict[str, Any]
    variants: dict[str, dict[str, Any]]  # the other runs, as changes to the first
    budget: int  # model steps for a decision
    test_episodes: int


FOR_FLAGS = {"small": SMALL_HYBRID, "rssm": RSSM, "small rssm": RSSM | SMALL_RSSM}
SHORTER = {"train.env_steps": 36_000}
FOR_DOORS = FOR_FLAGS | {name: FOR_FLAGS[name] | SHORTER for name in ("rssm", "small rssm")}
FOR_CONTROL = {"small": SMALL_RSSM, "hybrid": HYBRID, "ensemble": ENSEMBLE}
TASKS = {
    "slalom": Task("slalom", {"train.env_steps": 27_000}, FOR_FLAGS, 1920, 100),
    "reacher": Task("control", {"env.id": "gym:Reacher-v5", "train.env_steps": 8_000}, FOR_CONTROL, 1440, 50),
    "doors": Task("doors", {}, FOR_DOORS, 2400, 60),
    "hopper": Task("control", {"env.id": "gym:Hopper-v5", "train.env_steps": 10_000}, FOR_CONTROL, 1440, 20),
}
SHARED = "rank correlation, shared candidates"
# Each is 1 if more of it should mean better performance, and else -1.
METRICS = {
    "rank correlation": 1,
    SHARED: 1,
    "regret": -1,
    "relative regret": -1,
    "missed collisions": -1,
    "RMSE at 1, shared episodes": -1,
    "RMSE at 10, shared episodes": -1,
    "RMSE at 10, own episodes": -1,
    "performance in the validation episodes": 1,
}


def train(task: Task, folder: Path, seed: int) -> dict[str, Path]:
    runs = {name: folder / name.replace(" ", "-") for name in ("default", *task.variants)}
    for name, out in runs.items():
        if (out / "summary.json").exists():
            continue
        if name == "default":
            wmplan.run(RECIPES / f"{task.recipe}.toml", out, seed, TRAINING | task.settings, quiet=True)
        else:
            wmplan.run(runs["default"] / "config.toml", out, seed, task.variants[name], quiet=True)
    return runs


def checkpoints(path: Path, count: int, task: Task) -> Iterator[StoredRun]:
    """More of the early ones, where models differ most. The first has had no update."""
    steps = Checkpoints(path / "checkpoints").steps()[1:]
    picks = np.arange(count) + (len(steps) - count) * np.linspace(0, 1, count) ** 2
    for pick in picks.round().astype(int):
        yield open_run(path, {"agent.budget": task.budget, "env.num_envs": 16}, step=steps[pick])


def contexts(task: Task, runs: dict[str, Path], first: StoredRun, envs: Any) -> Iterator[tuple[str, Context]]:
    """On the validation episodes. Models of one run share their compiled programs."""
    environment = first.environment()

    def context_of(run: StoredRun, model: Any) -> Context:
        agent = assembly.make_mpc(run.config, environment.spec, model, run.config.agent.planner)
        parts = model, run.params, run.moments, Forecaster(model), make_runner(run.config, environment, agent)
        return Context(
            run.config, environment, envs, *parts, stream=Stream.VALIDATION, episodes=VALIDATION_EPISODES
        )

    for (name, path), count in zip(runs.items(), CHECKPOINTS, strict=True):
        stored = list(checkpoints(path, count, task))
        shared = context_of(stored[0], stored[0].model)
        for run in stored:
            yield f"{name} at {run.env_steps}", replace(shared, params=run.params, moments=run.moments)
    for name, model, params in broken(first.model, first.params):
        yield f"broken: {name}", replace(context_of(first, model), params=params)


def performance(rows: list[EpisodeRow]) -> list[float]:
    """As a verdict reads it: safe success where there is one, and then return."""
    return [float(np.mean(column(rows, name) or [0])) for name in ("safe_success", "return")]


def measure(task: Task, runs: dict[str, Path]) -> dict[str, dict[str, Any]]:
    first = open_run(runs["default"], {"agent.budget": task.budget, "env.num_envs": 16})
    found: dict[str, dict[str, Any]] = {}
    models: dict[str, list[Context]] = {}
    with closing(first.environment().make_envs()) as envs:
        for name, context in contexts(task, runs, first, envs):
            models[name] = [context]
            decisions = Decisions().score(context) or {}
            own = error_curves(context, context.rollouts.episodes)
            tested = replace(context, stream=Stream.TEST, episodes=task.test_episodes)
            found[name] = {
                "performance": performance(tested.rollouts.rows),
                "performance in the validation episodes": performance(context.rollouts.rows),
                "RMSE at 10, own episodes": own and own["rmse"][:10][-1],
            }
            for key in "rank_correlation", "regret", "relative_regret", "missed_collisions":
                found[name][key.replace("_", " ")] = decisions.get(key) and decisions[key]["mean"]
            print(name, found[name], flush=True)
        for name, error in shared_errors(models).items():
            for horizon in 1, 10:
                found[name][f"RMSE at {horizon}, shared episodes"] = error and error["rmse"][:horizon][-1]
    return found


def add_shared(task: Task, runs: dict[str, Path], found: dict[str, dict[str, Any]]) -> None:
    """The candidates come from the last checkpoint of each run."""
    first = open_run(runs["default"], {"agent.budget": task.budget, "env.num_envs": 16})
    with closing(first.environment().make_envs()) as envs:
        models = dict(contexts(task, runs, first, envs))
        in_order = list(models.values())
        sources = [in_order[end - 1] for end in np.cumsum(CHECKPOINTS)]
        for name, value in zip(models, rank_correlations(sources, in_order), strict=True):
            found[name][SHARED] = value


def ranks(values: list[Any]) -> np.ndarray:
    """Also of lists, which are ordered entry by entry."""
    return stats.rankdata([sorted(values).index(value) for value in values])


def correlation(models: list[dict[str, Any]], metric: str) -> str:
    measured = [model for model in models if model[metric] is not None]
    if len(measured) < 4:
        return "not measured"
    sides = (ranks([model[key] for model in measured]) for key in (metric, "performance"))
    found = metrics.spearman(METRICS[metric] * next(sides), next(sides))
    return cell(found, two) + f", of {len(measured)}" * (len(measured) < len(models))


def show(name: str, models: dict[str, dict[str, Any]]) -> None:
    everything = list(models.values())
    trained = [model for label, model in models.items() if not label.startswith("broken")]
    print(
        f"\n| {name} | All {len(everything)} models | The {len(trained)} that are not broken |\n|---|---|---|"
    )
    for metric in METRICS:
        print(f"| {metric} | {correlation(everything, metric)} | {correlation(trained, metric)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"of {', '.join(TASKS)}; default: all")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in options.tasks or TASKS:
        folder = OUT / f"{name}-{options.seed}"
        runs = train(TASKS[name], folder, options.seed)
        if not (saved := folder / "models.json").exists():
            saved.write_text(json.dumps(measure(TASKS[name], runs), indent=1))
        models = json.loads(saved.read_text())
        if any(SHARED not in model for model in models.values()):
            add_shared(TASKS[name], runs, models)
            saved.write_text(json.dumps(models, indent=1))
        show(name, models)


if __name__ == "__main__":
    main()
