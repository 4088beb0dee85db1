import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from wmplan.cli import app


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_help_imports_nothing_heavy():
    code = "import sys, wmplan.cli; print({'jax', 'mujoco', 'numpy', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_list():
    names = json.loads(invoke("list", "--json").stdout)
    assert {"pillars", "merge", "reach", "push"} <= names["tasks"].keys()
    assert {"quickstart", "smoke", "gym"} <= names["experiments"].keys()
    assert {"utility", "fidelity", "shift"} <= names["axes"].keys()
    assert "constrained" in invoke("list").stdout


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ("env.id=pilars", "Did you mean 'pillars'"),
        ("env.id=Pendulum-v1", "gym:Pendulum-v1"),
        ("env.id=gym:Pendulm-v1", "Pendulum"),
        ("env.id=gym:nowhere:Env-v0", "nowhere"),
        ("env.id=gym:Blackjack-v1", "unsupported space Tuple"),
        (
            "env.id=gym:CartPole-v1 agent.planner=gradient",
            "would work: shooting, cem, icem, mppi, evolution, constrained.",
        ),
        ("env.success_key=won", "Gymnasium envs only"),
        ("train.env_step=5", "Did you mean 'train.env_steps'"),
        ("train.env_steps=1.5", "train.env_steps"),
        ("train.env_steps=-1", "train.env_steps"),
        ("train.learning_rate=nan", "train.learning_rate"),
        ("train.env_steps", "KEY=VALUE"),
        ("train.env_steps=1e11 train.replay_rows=1e11", "GB"),
        ("models.rssm.detr=4", "Did you mean 'models.rssm.deter'"),
        ("planners.cem.iterations=0", "planners.cem.iterations"),
        ("model.kind=rsm", "Did you mean 'rssm'"),
        ("model.kind=toys:Counter", "lacks"),
        ("agent.planner=nowhere:Planner", "Cannot import"),
        ("agent.budget=10", "at least 30"),
    ],
)
def test_bad_input_exits_2_with_one_message_and_writes_nothing(changes, message, tmp_path):
    result = invoke(
        "run", "smoke", "--out", tmp_path / "run", *(f"--set={change}" for change in changes.split())
    )
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("command", ["run", "compare", "evaluate", "report"])
def test_a_missing_run_or_experiment_exits_2(command, tmp_path):
    result = invoke(command, tmp_path / "nothing")
    assert result.exit_code == 2
    assert "nothing" in result.stderr


def test_a_failed_run_exits_1(slider_toml, tmp_path):
    result = invoke("run", slider_toml, "--out", tmp_path, "--set", "env.kwargs.nan_in_episode=1")
    assert result.exit_code == 1
    assert "NaN in observation['x']" in result.stderr


def test_tables_and_json(slider_run):
    assert list(json.loads(invoke("evaluate", slider_run, "--axes", "utility", "--json").stdout)) == [
        "utility"
    ]
    assert invoke("evaluate", slider_run, "--axes", "fidelty").exit_code == 2
    table = invoke("compare", slider_run, "--planners", "cem,random").stdout
    assert table.startswith("Conclusion\n- Of the 2 agents, on 20 test episodes, cem is best")
    assert "not measured" not in table


def test_discrete_actions_end_to_end(tmp_path):
    out = invoke(
        "run",
        "smoke",
        "--out",
        tmp_path,
        "--set",
        "env.id=gym:CartPole-v1",
        "--set",
        "train.updates_per_step=1",
    )
    assert out.exit_code == 0
    assert "Report: " in out.stdout
    assert (
        json.loads((tmp_path / "summary.json").read_text())["utility"]["cem"]["return"]["mean"] > 40
    )  # random: 22
