import csv
import json
import shutil
import time

import gymnasium
import numpy as np
import pytest
from toys import Counter

import wmplan
from wmplan.core.seeds import Stream, episode_seeds
from wmplan.runs.checkpoints import Checkpoints
from wmplan.runs.folder import RunFolder
from wmplan.runs.snapshots import Snapshots


def read(folder, name="summary.json"):
    return json.loads((folder / name).read_text())


def test_it_learns(slider_run):
    """Random actions return about -12 here, and a perfect agent about -1."""
    summary = read(slider_run)
    assert summary["utility"]["cem"]["return"]["mean"] > -2.5
    assert summary["utility"]["cem"]["success"]["mean"] >= 0.95
    assert summary["fidelity"]["rmse"][-1] < summary["fidelity"]["persistence_rmse"][-1] / 3
    assert summary["fidelity"]["mase_by_channel"][0][0] is None  # the channel that never changes
    assert summary["utility"]["cem"]["collision"] is None


def test_the_run_folder(smoke_run):
    summary = read(smoke_run)
    assert {"config.toml", "metrics.jsonl", "episodes.csv", "report.html"} <= {
        p.name for p in smoke_run.iterdir()
    }
    assert (summary["format"], summary["env"], summary["agent"], summary["env_steps"]) == (
        1,
        "pillars",
        "cem",
        1600,
    )
    steps = Checkpoints(smoke_run / "checkpoints").steps()
    assert len(steps) == 3
    assert steps[-1] == 1600
    rows = list(csv.DictReader((smoke_run / "episodes.csv").read_text().splitlines()))
    assert [int(row["seed"]) for row in rows] == episode_seeds(0, Stream.TEST, 8)
    assert np.mean([float(row["return"]) for row in rows]) == pytest.approx(
        summary["utility"]["cem"]["return"]["mean"]
    )
    validations = [row for row in RunFolder(smoke_run).read_lines("metrics.jsonl") if "utility" in row]
    assert len(validations) == 2
    assert all(row["fidelity"]["rmse"] for row in validations)


def test_evaluate_repeats_the_runs_numbers_with_any_number_of_envs(slider_run):
    summary, again = read(slider_run), wmplan.evaluate(slider_run, overrides=["env.num_envs=7"], quiet=True)
    assert list(again) == ["utility", "controls", "decisions", "fidelity", "plausibility"]
    del again["decisions"]  # a busy machine may have cut the run's short
    assert again == {axis: summary[axis] for axis in again}


def test_a_loaded_agent_repeats_an_episode_in_the_users_own_loop(slider_run):
    row = list(csv.DictReader((slider_run / "episodes.csv").read_text().splitlines()))[3]
    agent, env = wmplan.load(slider_run), gymnasium.make("toys:Slider-v0")
    for _ in range(2):
        obs, _ = env.reset(seed=int(row["seed"]))
        agent.reset(int(row["seed"]))
        total, done = 0, False
        while not done:
            obs, reward, _, done, _ = env.step(agent.act(obs))
            total += reward
        assert total == pytest.approx(float(row["return"]))
    with pytest.raises(wmplan.InputError, match=r"observation\['x'\]"):
        agent.act({"same": [7.1], "x": np.nan})


def test_steps_are_counted_as_the_env_counts_them(slider_toml, tmp_path):
    Counter.seeds_stepped.clear()
    changes = {"env.id": "toys:Counter", "env.kwargs.length": 10, "env.action_repeat": 2, "env.num_envs": 4}
    changes |= {"model.kind": "ensemble", "env.success_key": "sucess", "train.updates_per_step": 0.1}
    summary = wmplan.run(slider_toml, tmp_path, overrides=changes, quiet=True)
    trained = sum(seed < 2**30 for seed in Counter.seeds_stepped)
    assert (trained, summary["env_steps"], summary["agent_steps"]) == (1000, 1000, 500)
    assert len(Counter.seeds_stepped) - trained == summary["eval_env_steps"]
    assert summary["utility"]["cem"]["success"] is None
    assert "'sucess'" in summary["warnings"][0]
    agent = wmplan.load(tmp_path)
    actions = [agent.act([t])[0] for t in range(4)]
    assert actions[0] == actions[1] != actions[2] == actions[3]


def test_a_killed_run_resumes_exactly(slider_run, slider_toml, start_cli, tmp_path):
    """Against a run that another process made in one go."""
    out = tmp_path / "killed"
    process = start_cli("run", slider_toml, "--out", out)
    while len(Checkpoints(out / "checkpoints").steps()) < 2:
        assert process.poll() is None, process.communicate()
        time.sleep(0.01)
    process.kill()
    process.communicate()
    with (out / "metrics.jsonl").open("a") as log:
        log.write('{"format": 1, "env_steps": 999}\n{"format": 1, "env')  # rows past the checkpoint

    stdout, stderr = start_cli("run", slider_toml, "--out", out, "--json").communicate()
    summary = json.loads(stdout)  # though the env prints
    assert 0 < summary["resumed_from_env_steps"] < 1000, stderr
    for name in "metrics.jsonl", "episodes.csv":
        assert (out / name).read_bytes() == (slider_run / name).read_bytes()
    resumed, straight = (Checkpoints(folder / "checkpoints").latest().arrays for folder in (out, slider_run))
    assert {name.split("-")[0] for name in resumed} == {
        "weights",
        "average",
        "optimiser",
        "updates",
        "moments",
        "replay",
    }
    np.testing.assert_equal(resumed, straight)
    resumed, straight = (Snapshots(RunFolder(folder)) for folder in (out, slider_run))
    assert resumed.updates() == straight.updates() != []
    for updates in straight.updates():
        np.testing.assert_equal(resumed.load(updates).arrays, straight.load(updates).arrays)


def test_a_larger_budget_is_honoured(slider_run, slider_toml):
    before = (slider_run / "metrics.jsonl").read_text()
    summary = wmplan.run(slider_toml, slider_run, overrides=["train.env_steps=1100"], quiet=True)
    assert (summary["resumed_from_env_steps"], summary["env_steps"]) == (1000, 1100)
    assert (slider_run / "metrics.jsonl").read_text().startswith(before)


@pytest.mark.parametrize("change", ["models.rssm.extra_stoch=9", "seed=1", "train.env_steps=500"])
def test_another_experiment_in_the_folder_is_refused_by_key(slider_run, slider_toml, change):
    before = (slider_run / "config.toml").read_text()
    with pytest.raises(wmplan.InputError, match=change.partition("=")[0]):
        wmplan.run(slider_toml, slider_run, overrides=[change], quiet=True)
    assert (slider_run / "config.toml").read_text() == before


def test_a_second_process_on_the_folder_is_refused(slider_run, slider_toml, start_cli):
    with RunFolder(slider_run).locked():
        process = start_cli("run", slider_toml, "--out", slider_run)
        _, stderr = process.communicate()
    assert process.returncode == 2
    assert "Another process" in stderr
    assert "Traceback" not in stderr


def test_a_damaged_checkpoint_is_named_and_the_one_before_it_works(slider_run, slider_toml):
    last, summary = slider_run / "checkpoints" / "1000", read(slider_run)
    max((p for p in last.rglob("*") if p.is_file()), key=lambda p: p.stat().st_size).write_bytes(b"oops")
    for job in (lambda: wmplan.load(slider_run)), (lambda: wmplan.run(slider_toml, slider_run, quiet=True)):
        with pytest.raises(wmplan.InputError, match=r"1000 is damaged.*go on from checkpoint"):
            job()
    shutil.rmtree(last)
    assert wmplan.run(slider_toml, slider_run, quiet=True)["utility"] == summary["utility"]


def test_a_nan_from_the_env_stops_the_run_and_keeps_the_checkpoints(slider_toml, tmp_path):
    with pytest.raises(wmplan.RunError, match=r"NaN in observation\['x'\]"):
        wmplan.run(slider_toml, tmp_path, overrides=["env.kwargs.nan_in_episode=12"], quiet=True)
    assert Checkpoints(tmp_path / "checkpoints").latest().record["counts"]["env_steps"] == 300
