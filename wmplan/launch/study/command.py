"""Trains or takes the models, scores those that are not scored yet, and correlates the scores."""

import hashlib
import json
import time
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wmplan import metrics
from wmplan.config.loading import inherited_keys, read_experiment
from wmplan.config.overrides import Overrides, nested
from wmplan.core import machine, progress
from wmplan.core.errors import InputError, RunError
from wmplan.envs.mujoco.camera import Camera
from wmplan.envs.registry import make_environment
from wmplan.evaluation.video.axis import Video
from wmplan.experiment.stored import StoredRun, open_run
from wmplan.launch.study import measures
from wmplan.launch.study.plan import MIN_MODELS, Study, make_study
from wmplan.launch.sweep.command import run_plan
from wmplan.launch.sweep.plan import Plan
from wmplan.launch.sweep.slurm_config import SlurmConfig
from wmplan.report.page import write_report
from wmplan.runs.checkpoints import Checkpoints
from wmplan.runs.folder import FORMAT, RunFolder

_ADVISED_MODELS = 12
_SCORES_VERSION = 2  # raise it when a measure changes, so that a resumed study does not mix two definitions


class Model(NamedTuple):
    run: Path
    step: int


def study(
    name: str,
    file: dict[str, Any],
    out: str | Path | None,
    seed: int | None,
    overrides: Overrides,
    quiet: bool,
) -> dict[str, Any]:
    Video().check()
    with machine.without_preallocation():  # importing a user's model may start JAX
        started, plan = time.monotonic(), make_study(file, seed, overrides)
    home = RunFolder(out or Path("runs", f"{name}-{Path(plan.table.experiment).stem}-seed{plan.config.seed}"))
    if home.config.exists():
        raise InputError(f"{home.path} is the folder of a single run. Choose another --out.")
    runs = plan.taken or _train(_with_inherited_keys(plan, file, overrides), home, quiet)
    models = [Model(run, step) for run in dict.fromkeys(runs) for step in _steps(run, plan.table.checkpoints)]
    if len(models) < MIN_MODELS:
        raise InputError(
            f"These runs have {len(models)} trained checkpoints, and a study needs {MIN_MODELS}."
        )
    first = open_run(runs[0], plan.scoring)
    for run in runs[1:]:
        if (env := open_run(run).config.env) != first.config.env:
            raise InputError(
                f"{run} has another [env] ({env.id}) than {runs[0]}, so their scores do not compare."
            )
    environment = first.environment()
    common = cache(lambda: measures.common_episodes(first, environment))
    rows, scores = [], RunFolder(home.path / "scores").created()
    with home.locked(results=()), progress.bar("Scoring models", len(models), quiet) as advance:
        for model in models:
            # All are scored under the first one's seed, so that they meet the same starts and clips.
            stored = open_run(model.run, plan.scoring, step=model.step).with_seed(first.config.seed)
            file_name = _key(plan, first, stored)
            if not (row := scores.read_json(file_name)):
                row = {"format": FORMAT} | measures.measure(
                    stored, environment, common(), plan.table.trajectories
                )
                scores.write_json(file_name, row)
            about = {
                "name": f"{model.run.name} at {model.step:,}",
                "run": str(model.run),
                "checkpoint": model.step,
            }
            rows.append(
                about | {key: row[key] for key in ("utility", "data_engine", "cheap")} | {"scores": file_name}
            )
            advance()
        result = {
            "format": FORMAT,
            "folder": str(home.path),
            "env": first.config.env.id,
            "seed": first.config.seed,
            "trajectories": plan.table.trajectories,
            "models": rows,
            **_findings(rows),
            "warnings": [f"With {len(rows)} models, the correlations say little."]
            * (len(rows) < _ADVISED_MODELS),
            "wall_seconds": time.monotonic() - started,
        }
        home.write_json("study.json", result)
        home.write_csv("leaderboard.csv", [_flat(row, result["targets"]) for row in rows])
        return result | {"report": str(write_report([home.path]))}


def _with_inherited_keys(plan: Study, file: dict[str, Any], overrides: Overrides) -> Study:
    shared = read_experiment(plan.table.experiment), file, nested(overrides)
    trained = [e._replace(inherited=inherited_keys(*shared, plan.table.models[e.name])) for e in plan.trained]
    return plan._replace(trained=trained)


def _train(plan: Study, home: RunFolder, quiet: bool) -> list[Path]:
    with machine.without_preallocation():
        env = make_environment(plan.config.env).task_env
        if env and env.is_invertible:  # a lack of OpenGL must not show only after the training
            Camera(env.model, plan.config.env.image_size).close()
    swept = run_plan(Plan([[entry] for entry in plan.trained], SlurmConfig()), home, quiet=quiet)
    if failed := [run for run in swept["runs"] if run["state"] != "done"]:
        raise RunError(f"{len(failed)} model(s) failed to train. {failed[0]['name']}: {failed[0]['error']}")
    return [Path(run["folder"]) for run in swept["runs"]]


def _steps(run: Path, count: int) -> list[int]:
    """Evenly from the first checkpoint that has had an update to the last."""
    folder = RunFolder.existing(run)
    untrained = {row["env_steps"] for row in folder.read_lines("metrics.jsonl") if not row["updates"]}
    steps = [step for step in Checkpoints(folder.checkpoints).steps() if step not in untrained]
    return sorted({steps[round(i)] for i in np.linspace(len(steps) - 1, 0, count)}) if steps else []


def _key(plan: Study, first: StoredRun, stored: StoredRun) -> str:
    """A saved score is used again only if nothing that it depends on has changed."""
    what = [stored.digest, first.digest, plan.table.trajectories, repr(stored.config), repr(first.config)]
    return f"{hashlib.sha256(json.dumps([_SCORES_VERSION, *what]).encode()).hexdigest()[:16]}.json"


def _findings(rows: list[dict[str, Any]]) -> dict[str, Any]:
    targets = {
        role: next(name for name in names if all(row[role][name] for row in rows))
        for role, names in (
            ("utility", ("safe_success", "success", "return")),
            ("data_engine", ("success", "return")),
        )
    }
    correlations: dict[str, Any] = {}
    for name, metric in rows[0]["cheap"].items():
        have = [row for row in rows if name in row["cheap"]]
        values = [row["cheap"][name]["value"] * (-1 if metric["lower_is_better"] else 1) for row in have]
        correlations[name] = {"axis": metric["axis"], "backbone": metric["backbone"], "models": len(have)} | {
            role: {
                kind.__name__: kind(values, [row[role][figure]["mean"] for row in have])
                for kind in (metrics.pearson, metrics.spearman)
            }
            for role, figure in targets.items()
        }
    ranks = {
        role: {name: c[role]["spearman"]["mean"] for name, c in correlations.items() if c[role]["spearman"]}
        for role in targets
    }
    best = {role: max(found, key=found.__getitem__, default=None) for role, found in ranks.items()}
    return {"targets": targets, "correlations": correlations, "best": best}


def _flat(row: dict[str, Any], targets: dict[str, str]) -> dict[str, Any]:
    real = {f"{role}_{figure}": row[role][figure]["mean"] for role, figure in targets.items()}
    return {"model": row["name"]} | real | {name: metric["value"] for name, metric in row["cheap"].items()}
