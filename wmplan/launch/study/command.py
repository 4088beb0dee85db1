"""Trains or opens the models, scores those that have no saved scores, and correlates the scores."""

import hashlib
import json
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wmplan.config.overrides import Overrides
from wmplan.core import machine, progress
from wmplan.core.errors import InputError, RunError
from wmplan.core.sources import source_digest
from wmplan.core.tables import RawTable
from wmplan.envs.mujoco.camera import Camera
from wmplan.envs.registry import make_environment
from wmplan.evaluation.video.axis import Video
from wmplan.experiment.fingerprint import RunFingerprint
from wmplan.experiment.stored import StoredRun, open_run
from wmplan.launch.study import measures
from wmplan.launch.study.plan import MIN_MODELS, Study, make_study
from wmplan.launch.study.results import LeaderboardRow, ModelScores, StudyResult, csv_row, findings
from wmplan.launch.sweep.command import run_plan
from wmplan.launch.sweep.plan import Plan
from wmplan.launch.sweep.slurm_config import SlurmConfig
from wmplan.report.page import write_report
from wmplan.runs.checkpoints import Checkpoints
from wmplan.runs.folder import FORMAT, RunFolder

_ADVISED_MODELS = 12
_RESULT = ("study.json", "leaderboard.csv")
_SCORES_VERSION = 3  # raise it when a measure changes, so that a resumed study does not mix two definitions


class Model(NamedTuple):
    run: Path
    step: int


def study(
    name: str,
    file: RawTable,
    out: str | Path | None,
    seed: int | None,
    overrides: Overrides,
    quiet: bool,
) -> StudyResult:
    started = time.monotonic()
    Video().check()
    with machine.without_preallocation():  # importing a user's model may start JAX
        plan = make_study(file, seed, overrides, quiet)
    home = RunFolder(out or Path("runs", f"{name}-{Path(plan.table.experiment).stem}-seed{plan.config.seed}"))
    if home.config.exists():
        raise InputError(f"{home.path} is the folder of a single run. Choose another --out.")
    home.writable().check(*_RESULT, "report.html")
    scores = RunFolder(home.path / "scores").writable()
    runs = plan.existing or _train(plan, home, quiet)
    models, copies = _distinct_models(runs, plan.table.checkpoints)
    if len(models) < MIN_MODELS:
        problem = (
            f"These runs have {len(models)} different trained checkpoints, and a study needs {MIN_MODELS}."
        )
        raise InputError(" ".join([problem, *copies[:2], "Name more runs, or raise study.checkpoints."]))
    first = open_run(runs[0], plan.scoring)
    for run in runs[1:]:
        if (env := open_run(run).config.env) != first.config.env:
            raise InputError(
                f"{run} has another [env] ({env.id}) than {runs[0]}, so their scores do not compare."
            )
    with home.locked(results=()):
        rows = _leaderboard(plan, first, models, scores, quiet)
        few = len(rows) < _ADVISED_MODELS
        result: StudyResult = {
            "format": FORMAT,
            "folder": str(home.path),
            "env": first.config.env.id,
            "seed": first.config.seed,
            "trajectories": plan.table.trajectories,
            "models": rows,
            **findings(rows),
            "warnings": [f"With {len(rows)} models, the correlations say little."] * few + copies,
            "wall_seconds": time.monotonic() - started,
        }
        with home.new_result(*_RESULT):
            home.write_csv("leaderboard.csv", [csv_row(row, result["targets"]) for row in rows])
            home.write_json("study.json", result)
        result["report"] = str(write_report([home.path]))
    return result


def _distinct_models(runs: list[Path], checkpoints: int) -> tuple[list[Model], list[str]]:
    """Each set of weights once, and a warning for each copy that is left out."""
    by_weights: dict[str, Model] = {}
    copies = []
    for run in dict.fromkeys(runs):
        for step in _steps(run, checkpoints):
            model = Model(run, step)
            first = by_weights.setdefault(open_run(run, step=step).digest, model)
            if first != model:
                copies.append(f"{run} at {step:,} has the same weights as {first.run}, and counts once.")
    return list(by_weights.values()), copies


def _leaderboard(
    plan: Study, first: StoredRun, models: list[Model], cache_folder: RunFolder, quiet: bool
) -> list[LeaderboardRow]:
    environment, rows = first.environment(), list[LeaderboardRow]()
    common = cache(lambda: measures.common_episodes(first, environment))
    with progress.bar("Scoring models", len(models), quiet) as advance:
        for model in models:
            # Every model is scored with the first one's seed, so that all get the same starts and clips.
            stored = open_run(model.run, plan.scoring, step=model.step).with_seed(first.config.seed)
            file_name = _scores_file(plan, first, stored)
            path = (cache_folder.path / file_name).with_suffix(".npz")
            cache_folder.check(file_name)
            scores: ModelScores | None = cache_folder.read_json(file_name)
            then = RunFingerprint.read(path)
            now = RunFingerprint.take(stored.config, environment)
            if not (scores and then) or then.what_changed(now, stored.config, environment):
                scores = measures.measure(stored, environment, common(), plan.table.trajectories, now)
                with cache_folder.new_result(file_name, path.name):
                    now.write(path)
                    cache_folder.write_json(file_name, scores)
            rows.append(
                {
                    "name": f"{model.run.name} at {model.step:,}",
                    "run": str(model.run),
                    "checkpoint": model.step,
                    "utility": scores["utility"],
                    "data_engine": scores["data_engine"],
                    "cheap": scores["cheap"],
                    "scores": file_name,
                }
            )
            advance()
    return rows


def _train(plan: Study, home: RunFolder, quiet: bool) -> list[Path]:
    with machine.without_preallocation():
        env = make_environment(plan.config.env).task_env
        if env and env.is_invertible:  # fail before training if OpenGL is missing
            Camera(env.model, plan.config.env.image_size).close()
    swept = run_plan(Plan([[entry] for entry in plan.trained], SlurmConfig()), home, quiet=quiet)
    if failed := [run for run in swept["runs"] if run["state"] != "done"]:
        raise RunError(f"{len(failed)} model(s) failed to train. {failed[0]['name']}: {failed[0]['error']}")
    return [Path(run["folder"]) for run in swept["runs"]]


def _steps(run: Path, count: int) -> list[int]:
    """Evenly spaced checkpoints, from the first that has had an update to the last."""
    folder = RunFolder.existing(run)
    untrained = {row["env_steps"] for row in folder.read_lines("metrics.jsonl") if not row["updates"]}
    steps = [step for step in Checkpoints(folder.checkpoints).steps() if step not in untrained]
    return sorted({steps[round(i)] for i in np.linspace(len(steps) - 1, 0, count)}) if steps else []


def _scores_file(plan: Study, first: StoredRun, stored: StoredRun) -> str:
    """Names the saved scores after the weights, settings and source code that they depend on."""
    what = [stored.digest, first.digest, plan.table.trajectories, repr(stored.config), repr(first.config)]
    what.append(source_digest([stored.config, first.config]))
    return f"{hashlib.sha256(json.dumps([_SCORES_VERSION, *what]).encode()).hexdigest()[:16]}.json"
