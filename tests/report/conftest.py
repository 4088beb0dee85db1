"""Run folders with chosen numbers, made without training."""

import itertools

import msgspec
import pytest

from wmplan.report.aggregate.overview import make_overview
from wmplan.report.stored import read_run
from wmplan.runs.folder import RunFolder


def utility(score, safe=None, **others):
    def exact(value):
        return None if value is None else {"mean": value, "low": value, "high": value}

    figures = dict.fromkeys(["success", "collision", "steps_to_success"])
    figures |= {"return": exact(score), "safe_success": exact(safe)}
    figures |= {name: exact(value) for name, value in others.items()}
    return figures | {"episodes": 10, "diverged": 0, "collision_by_kind": {}}


def write_run(path, seed=0, env="dmc:walker-walk", final=500, curve=None, safe=None, settings=None, **others):
    """`curve` maps env steps to returns, at 100 env steps a second. `final=None` is unfinished."""
    curve = curve or {50_000: 100, 100_000: 400}
    config = {
        "format": 1,
        "seed": seed,
        "name": "dmc",
        "env": {"id": env, "action_repeat": 2, "pixels": False},
        "model": {"kind": "rssm"},
        "agent": {"planner": "guided"},
        "train": {"env_steps": 100_000, "batch": 16},
    }
    for key, value in (settings or {}).items():
        section, _, name = key.rpartition(".")
        table = config.setdefault(section, {}) if section else config
        table[name] = value
        if value is None:
            del table[name]
    folder = RunFolder(path).created()
    planner = config["agent"]["planner"]
    folder.config.write_bytes(msgspec.toml.encode(config))
    rows = [
        {"env_steps": steps, "train_return": score, "loss": {"image": 9e4 / steps, "actor": -score}}
        | {"utility": {planner: utility(score, safe, **others)}, "fidelity": None}
        for steps, score in curve.items()
    ]
    folder.write_lines("metrics.jsonl", rows)
    folder.write_lines("timings.jsonl", [{"env_steps": n, "wall_seconds": n / 100} for n in curve])
    if final is not None:
        summary = {"format": 1, "env": env, "seed": seed, "model": "rssm", "agent": planner, "updates": 9}
        summary |= {"env_steps": max(curve), "wall_seconds": max(curve) / 100 + 20, "warnings": []}
        folder.write_json(
            "summary.json", summary | {"utility": {planner: utility(final, safe, **others)}, "fidelity": None}
        )
    return path


@pytest.fixture
def make_run(tmp_path):
    numbers = itertools.count()
    return lambda *args, **options: write_run(tmp_path / f"run{next(numbers)}", *args, **options)


@pytest.fixture
def make_utility():
    return utility


@pytest.fixture
def overview_of():
    """The overview of run folders, which draws nothing."""
    return lambda runs, files=(): make_overview([read_run(RunFolder(run)) for run in runs], files, True)
