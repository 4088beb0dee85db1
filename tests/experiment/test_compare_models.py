"""Verdicts, comparisons and rankings of models and policies that were made elsewhere."""

import csv

import numpy as np
import pytest
from toys import LineEnv
from typer.testing import CliRunner

import wmplan
from wmplan.cli import app, display
from wmplan.report.canvas import Image

WALL = 2.0


class Ledge(LineEnv):
    """x' = x + a pays x. The goal is above 1.2, and above the wall is a collision."""

    def __init__(self):
        super().__init__(length=6, wall=WALL)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-2, -1)
        return self.observe(), {}

    def step(self, action):
        *rest, info = super().step(action)
        return *rest, info | ({"success": True} if self.x > 1.2 else {})  # the flag is absent when false


class Model:
    context = 1

    def __init__(self, wall=WALL, gain=1.0):
        self.wall = wall
        self.gain = gain

    def predict(self, obs, actions, plans):
        x = obs[:, -1, None, None] + self.gain * plans.cumsum(2)
        return {"obs": x, "reward": x[..., 0], "cost": x[..., 0] > self.wall}


def careful(obs):
    return np.clip(1.5 - obs, -1, 1)


@pytest.fixture(scope="module", autouse=True)
def without_figures():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("wmplan.report.canvas.as_web_image", lambda figure: Image("png", b""))
        yield


@pytest.fixture(scope="module")
def runs(tmp_path_factory, without_figures):
    """Two objects of one class, and so of one name. The second is blind to the wall, and has another seed."""
    folder = tmp_path_factory.mktemp("models")
    models = {"true": Model(), "blind": Model(np.inf, 0.5)}
    settings = {"agent.planner": "shooting", "agent.horizon": 3, "agent.budget": 600}
    settings |= {"eval.episodes": 20, "eval.horizon": 3, "eval.pairs": 2}
    summaries = {
        name: wmplan.assess(model, Ledge, folder / name, seed, settings, quiet=True)
        for seed, (name, model) in enumerate(models.items())
    }
    yield folder, summaries  # the models stay alive, which lets later calls find them


def test_the_true_model_is_fit_and_the_blind_one_is_blamed(runs, capsys):
    true, blind = runs[1].values()
    assert (true["verdict"]["label"], true["verdict"]["horizon"]) == ("fit to act on", 3)
    assert (blind["verdict"]["label"], blind["verdict"]["blame"]) == ("not fit to act on", "model")
    display.show(display.run(blind))
    assert "\nVerdict: not fit to act on\n- " in capsys.readouterr().out


def test_models_and_policies_meet_the_same_episodes(runs, tmp_path):
    folder, summaries = runs
    policies = {"careful": careful, "idle": lambda obs: 0}
    result = wmplan.compare([folder / "true", folder / "blind"], policies=policies, out=tmp_path, quiet=True)
    rates = {name: own["safe_success"]["mean"] for name, own in result["utility"].items()}
    assert rates == {"true": 1, "blind": 0, "careful": 1, "idle": 0}
    assert result["utility"]["true"]["return"] == summaries["true"]["utility"]["shooting"]["return"]
    rows = list(csv.DictReader((tmp_path / "compare.csv").read_text().splitlines()))
    assert [row["seed"] for row in rows] == [row["seed"] for row in rows[:20]] * 4
    better = {(d["a"], d["b"], d["figure"]): d["better"] for d in result["paired"]}
    assert better["true", "blind", "collision"] == "true"
    assert better["true", "careful", "collision"] is None
    true, blind = (model["error"] for model in result["models"].values())
    assert true["persistence_rmse"] == blind["persistence_rmse"]
    assert max(true["rmse"]) < 1e-5
    assert blind["rmse"] == pytest.approx(np.multiply(blind["persistence_rmse"], 0.5), rel=1e-4)
    assert result["models"]["true"]["decisions"]["rank_correlation"]["mean"] == pytest.approx(1)
    assert result["models"]["blind"]["decisions"]["missed_collisions"]["mean"] == 1
    assert result["conclusion"][2].startswith("From blind to true, model error goes")

    arguments = ["report", folder / "true", folder / "blind", tmp_path, "--out", tmp_path / "all.html"]
    assert CliRunner().invoke(app, [*map(str, arguments), "--export", str(tmp_path)]).exit_code == 0
    markdown, latex = ((tmp_path / f"tables.{kind}").read_text() for kind in ("md", "tex"))
    assert "| not fit to act on | model |" in markdown
    assert "RMSE at 3 | persistence at 3" in markdown
    assert r"{}blind & object:Model & shooting" in latex
    assert (tmp_path / "compare-error.pdf").read_bytes().startswith(b"%PDF")


def test_an_assessed_model_has_no_checkpoints(runs):
    with pytest.raises(wmplan.InputError, match="trained elsewhere, so it has no checkpoints"):
        wmplan.compare(runs[0] / "true", checkpoints=2)


def test_a_model_that_halves_each_action_underrates_a_policy(runs, tmp_path):
    """In that model `steady` never reaches the goal, and `hasty` does from the nearer starts."""
    policies = {"steady": lambda obs: 0.6, "hasty": lambda obs: 1, "idle": lambda obs: 0}

    def evaluator(name):
        scores = wmplan.evaluate(
            runs[0] / name,
            policies=policies,
            episodes=12,
            out=tmp_path,
            quiet=True,
            overrides=["roles.updates=200"],
        )
        return scores["roles"]["policy_evaluator"]

    true, blind = evaluator("true"), evaluator("blind")
    assert [own["real"]["success"]["mean"] for own in true["policies"]] == [1, 1, 0]
    assert (true["pairs"]["established"], true["pairs"]["agreed"], true["optimism"]) == (2, 2, 0)
    assert [own["imagined"]["success"]["mean"] for own in blind["policies"]][::2] == [0, 0]
    assert blind["pairs"]["agreed"] == 1
    assert blind["optimism"] < -0.3
    assert "<td>steady</td><td>1</td><td>2</td>" in (tmp_path / "report.html").read_text()


def test_evaluate_judges_again(runs, tmp_path):
    verdict = wmplan.evaluate(runs[0] / "true", "verdict", 5, out=tmp_path, quiet=True)["verdict"]
    assert verdict["label"] == "undecided"
    assert "not 5" in verdict["reasons"][0]
    assert "Verdict: undecided" in (tmp_path / "report.html").read_text()
