import csv
import json
import runpy
import shutil
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from outside_toys import Exact
from toys import Slider
from typer.testing import CliRunner

import wmplan
from wmplan.cli import app

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
SMALL = {"agent.horizon": 4, "agent.budget": 256, "eval.episodes": 4, "eval.pairs": 4, "eval.horizon": 4}
SMALL |= {"env.num_envs": 2}


def words(overrides):
    return [f"{key}={value}" for key, value in (SMALL | overrides).items()]


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def test_objects_give_an_ordinary_run_which_changed_weights_never_overwrite(tmp_path, tmp_path_factory):
    model, env = Exact(), Slider()
    copy = tmp_path_factory.mktemp("copies") / "copy"
    summary = wmplan.assess(model, env=env, out=tmp_path, overrides=SMALL, quiet=True)
    assert summary == json.loads((tmp_path / "summary.json").read_text())
    utility = summary["utility"]["evolution"]
    assert utility["success"]["mean"] == 1
    assert max(summary["fidelity"]["rmse"]) < 1e-5 < summary["fidelity"]["persistence_rmse"][0]
    assert "untrained" not in summary["plausibility"]["jump"]["controls"]
    assert (summary["env_steps"], summary["warnings"]) == (0, [])
    assert "unfinished" not in (tmp_path / "report.html").read_text()

    assert wmplan.evaluate(tmp_path, "utility", quiet=True)["utility"] == summary["utility"]
    row = next(csv.DictReader((tmp_path / "episodes.csv").read_text().splitlines()))
    agent = wmplan.load(tmp_path)
    obs, _ = env.reset(seed=int(row["seed"]))
    total = 0
    agent.reset(int(row["seed"]))
    for _ in range(12):
        obs, reward, *_ = env.step(agent.act(obs))
        total += reward
    assert total == pytest.approx(float(row["return"]), abs=1e-4)
    with pytest.raises(wmplan.InputError, match="needs a gradient"):
        wmplan.load(tmp_path, ["agent.planner=gradient"])
    with pytest.raises(wmplan.InputError, match=r"needs an actor.*evolution, constrained\.$"):
        wmplan.load(tmp_path, ["agent.planner=guided"])
    with pytest.raises(wmplan.InputError, match="has no checkpoints"):
        wmplan.compare(tmp_path, checkpoints=2)

    with pytest.raises(wmplan.InputError, match="would count twice"):
        wmplan.compare([tmp_path, shutil.copytree(tmp_path, copy)], overrides={"model.kind": model})

    model.gain = 1.01
    before = files(tmp_path)
    with pytest.raises(wmplan.InputError, match="has changed since it was assessed"):
        wmplan.assess(model, env, tmp_path, overrides=SMALL, quiet=True)
    with pytest.raises(wmplan.InputError, match="has changed since it was assessed"):
        wmplan.evaluate(tmp_path, "shift")
    assert files(tmp_path) == before


def test_a_run_resumes_after_its_child_dies(tmp_path, monkeypatch, other_python, no_report):
    monkeypatch.chdir(tmp_path)
    sets = [word for text in words({"model.python": other_python}) for word in ("--set", text)]
    command = ["assess", "outside_toys:Fragile", "--env", "toys:Slider-v0", "--out", "out", "--json", *sets]
    Path("die").touch()
    died = CliRunner().invoke(app, command)
    assert died.exit_code == 1
    assert all(text in died.stderr for text in ("exited with status 7", "the last words", "keeps the 2 test"))
    Path("die").unlink()
    resumed = CliRunner().invoke(app, command)
    assert "Resuming out from 2 episodes" in resumed.stderr
    in_this_process = wmplan.evaluate("out", "utility", overrides=['model.python=""'], quiet=True)
    assert json.loads(resumed.stdout)["utility"] == in_this_process["utility"]
    assert not Path("out/journal").exists()


class Spot(gymnasium.Env):
    """A bright column in a grey image of 12 x 14, which each action moves around."""

    observation_space = gymnasium.spaces.Box(0, 255, (12, 14, 1), np.uint8)
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.image = np.zeros((12, 14, 1), np.uint8)
        self.image[:, seed % 14] = 255
        return self.image, {}

    def step(self, action):
        self.image = np.roll(self.image, action - 1, 1)
        return self.image, 0.0, False, False, {"success": bool(self.image[0, 7, 0])}


class SpotModel:
    def predict(self, obs, actions, plans):
        columns = (np.arange(14) - (plans - 1).cumsum(2)) % 14
        return {"obs": np.take_along_axis(obs[:, None, -1:], columns[:, :, :, None, :, None], 4)}


def centred(next_obs):
    return -next_obs[:, 0, :, 0] @ abs(np.arange(14) - 7)


def test_an_image_model_without_a_reward_is_not_measured_until_it_is_given_one(tmp_path, no_report):
    summary = wmplan.assess(SpotModel, Spot, tmp_path, overrides=SMALL | {"env.max_steps": 10}, quiet=True)
    assert summary["utility"]["evolution"]["success"] is None
    assert summary["verdict"]["label"] == "undecided"
    assert summary["fidelity"]["psnr"] == [100] * 4
    overrides = {"objective.reward": centred}
    assert (
        wmplan.evaluate(tmp_path, "utility", None, overrides)["utility"]["evolution"]["success"]["mean"] == 1
    )
    with pytest.raises(wmplan.InputError, match="predicts no reward"):
        wmplan.load(tmp_path, {"model.kind": SpotModel})


@pytest.mark.parametrize("override", ["objective.reward=toys:reward", "model.python=python3"])
def test_training_refuses_the_keys_of_an_outside_model(tmp_path, slider_config, override):
    with pytest.raises(wmplan.InputError, match=f"{override.partition('=')[0]} applies only"):
        wmplan.run(slider_config, tmp_path, overrides=[override])


@pytest.fixture
def slider_config():
    return Path(__file__).parents[1] / "slider.toml"


@pytest.fixture
def examples(tmp_path, monkeypatch, no_report):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def run(name, *arguments):
        assert len(Path(name).read_text().splitlines()) < 40
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        return runpy.run_path(name, run_name="__main__")

    return run


def test_the_pytorch_example(examples):
    examples("torch_model.py")
    overrides = {"objective.reward": "torch_model:upright", "env.max_steps": 80, "agent.horizon": 20}
    overrides |= {"agent.budget": 2000, "env.num_envs": 4}
    summary = wmplan.assess("torch_model:Dynamics", "Pendulum-v1", overrides=words(overrides), quiet=True)
    assert summary["fidelity"]["rmse"][3] < 0.2 * summary["fidelity"]["persistence_rmse"][3]
    assert summary["utility"]["evolution"]["return"]["mean"] > -300  # random actions get about -500


def test_the_second_interpreter_example(examples, other_python):
    overrides = {"env.max_steps": 50, "agent.horizon": 20, "agent.budget": 2000, "env.num_envs": 4}
    summary = examples("second_interpreter.py", other_python, *words(overrides))["summary"]
    assert summary["utility"]["evolution"]["return"]["mean"] == 50
    assert max(summary["fidelity"]["rmse"]) < 1e-4


@pytest.mark.parametrize("name", ["paths.json", "journal", f"journal/{2**31}.npz"])
def test_a_file_of_the_users_that_is_in_the_way_is_refused(name, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(wmplan.InputError, match=name):
        wmplan.assess(Exact, Slider, tmp_path, overrides=SMALL, quiet=True)
    assert files(tmp_path) == {tmp_path / name: b"mine"}
