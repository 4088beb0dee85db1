"""The examples that docs/extending.md links to, run through the command line."""

import json
import shutil
from pathlib import Path

import wmplan
from wmplan.evaluation.decisions import branches
from wmplan.rollout.host import HostDriver
from wmplan.runs.folder import RunFolder

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


def test_a_users_own_planner_task_and_model(start_cli, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    names = "env.id=my_task:Park", "model.kind=my_model:Linear", "agent.planner=my_planner:Steady"
    sets = [word for name in (*names, "train.updates_per_step=1") for word in ("--set", name)]
    process = start_cli("run", "smoke", "--json", *sets)
    out, err = process.communicate()
    assert process.returncode == 0, err
    summary = json.loads(out)
    assert summary["utility"]["my_planner:Steady"]["return"]["mean"] > 0.5  # it moved toward the goal
    assert summary["fidelity"]["rmse"][0] < summary["fidelity"]["persistence_rmse"][0]
    assert (tmp_path / "runs" / "smoke-my_task-Park-seed0" / "report.html").exists()


def test_the_default_agent_learns_a_users_jax_env_on_the_device(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(HostDriver, "play", None)
    monkeypatch.setattr(branches, "_on_host", None)
    small = {"models.latent": {"hidden": 32}, "actor.hidden": 32, "agent.budget": 240}
    short = {"train.env_steps": 1600, "train.random_steps": 600, "eval.validation_episodes": 20}
    summary = wmplan.run(out=tmp_path, env="my_jax_env:Hover", overrides=small | short, quiet=True)
    assert summary["utility"]["search"]["success"]["mean"] > 0.9
    assert summary["utility"]["search"]["return"]["low"] > 2 * summary["controls"]["idle"]["return"]["high"]
    # Most episodes are whole. Side by side, those of a short round would have a few steps each.
    assert RunFolder(tmp_path).read_lines("metrics.jsonl")[-1]["episodes"] < 1600 / 30
    assert summary["decisions"]["rank_correlation"]["mean"] > 0.5


def test_each_is_under_40_lines():
    def lines(*patterns):
        return sum(
            len(path.read_text().splitlines()) for pattern in patterns for path in EXAMPLES.glob(pattern)
        )

    alone = map(lines, ["my_planner.py", "my_model.py", "my_jax_env.py"])
    assert 0 < max(*alone, lines("my_task.py", "park/*")) < 40
