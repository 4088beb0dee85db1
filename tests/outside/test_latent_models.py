"""Models without a decoder: goals, values and proposals."""

import runpy
import shutil
import sys
from pathlib import Path

import goal_toys
import numpy as np
import pytest

import wmplan

pytestmark = pytest.mark.trains
EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
BRIEF = {
    "agent.planner": "cem",
    "agent.horizon": 4,
    "agent.budget": 240,
    "objective.discount": 0.8,
    "eval.episodes": 20,
    "eval.horizon": 4,
    "eval.pairs": 2,
    "decisions.states": 10,
    "env.num_envs": 10,
}
SHORT_GOALS = goal_toys.TEST | {"goals.near_budget": 30, "goals.far_budget": 40}


def assess(model, out, settings=SHORT_GOALS, env="goal_toys:open_room"):
    return wmplan.assess(model, env, out, overrides=BRIEF | settings, quiet=True)


def success(summary):
    return [summary["goals"][kind]["success"]["mean"] for kind in ("near", "far")]


def test_an_exact_latent_model_is_fit_and_opens_again(tmp_path):
    summary = assess("goal_toys:Latent", tmp_path)
    assert success(summary) == [1, 1]
    assert summary["verdict"]["label"] == "fit to act on"
    assert summary["decisions"]["rank_correlation"]["mean"] > 0.95
    assert summary["warnings"] == []
    fidelity = summary["fidelity"]
    assert max(fidelity["rmse"]) < 1e-4 < min(fidelity["persistence_rmse"])
    assert fidelity["latent"]["effective_rank"] == pytest.approx(2, abs=0.3)
    for path in summary["goals"]["paths"]:
        first = path["imagined"][0]
        np.testing.assert_allclose(first, path["real"][: len(first)], atol=2e-3)
    again = wmplan.compare(tmp_path, "cem", episodes=4, quiet=True)
    assert again["utility"]["cem"]["success"]["mean"] == 1


def test_a_collapsed_model_gets_no_perfect_score(tmp_path):
    summary = assess("goal_toys:Collapsed", tmp_path)
    assert summary["fidelity"] is None
    assert any("collapsed" in warning for warning in summary["warnings"])
    assert summary["verdict"]["label"] == "not fit to act on"


def test_a_model_that_has_its_actions_backwards_is_blamed(tmp_path):
    summary = assess("goal_toys:Backwards", tmp_path)
    assert summary["fidelity"]["rmse"][0] > summary["fidelity"]["persistence_rmse"][0]
    assert summary["decisions"]["rank_correlation"]["mean"] < 0
    assert summary["verdict"]["blame"] == "model"


@pytest.mark.parametrize(("model", "python"), [("OnlyDistance", sys.executable), ("OnlyObservations", "")])
def test_a_distance_or_observations_are_enough_to_reach_goals(tmp_path, model, python):
    summary = assess(f"goal_toys:{model}", tmp_path, SHORT_GOALS | {"model.python": python})
    assert success(summary) == [1, 1]
    assert (summary["fidelity"] is None) == (model == "OnlyDistance")


def test_the_value_counts_past_the_horizon(tmp_path):
    summary = assess("goal_toys:Valued", tmp_path, {"env.max_steps": 40}, "goal_toys:Corner")
    assert summary["utility"]["cem"]["success"]["mean"] == 1
    without = wmplan.evaluate(tmp_path, "utility", overrides={"objective.actor_value": 0}, quiet=True)
    assert without["utility"]["cem"]["success"]["mean"] < 0.3


def test_guided_starts_from_its_proposals_and_they_are_a_control(tmp_path):
    settings = {"env.max_steps": 40, "agent.planner": "guided"}
    summary = assess("goal_toys:Proposing", tmp_path, settings, "goal_toys:Corner")
    assert summary["utility"]["guided"]["success"]["mean"] == 1
    assert summary["controls"]["actor"]["success"]["mean"] == 1
    assert not summary["verdict"]["model_helps"]
    assert wmplan.compare(tmp_path, "cem", quiet=True)["utility"]["cem"]["success"]["mean"] < 0.3


def changed(base, **members):
    return type("Changed", (base,), members)()


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (changed(goal_toys.Valued), SHORT_GOALS, "To reach goals it needs"),
        (changed(goal_toys.Latent, predict=lambda *_: {"latent": np.zeros(3)}), SHORT_GOALS, "shape"),
        (changed(goal_toys.Latent, predict=lambda *_: {"latent": np.zeros(3)}), {}, r"\[b, n, h, ...\]"),
        (changed(goal_toys.Proposing, propose=lambda *_: np.zeros(3)), {}, "count, horizon"),
        (changed(goal_toys.Valued), {"agent.planner": "guided"}, "needs an actor"),
    ],
)
def test_a_breach_of_the_contract_is_named(tmp_path, model, settings, message):
    with pytest.raises(wmplan.InputError, match=message):
        assess(model, tmp_path, settings)


@pytest.fixture
def examples(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for name in "torch_latent.py", "swm_adapter.py":
        assert len(Path(name).read_text().splitlines()) < 50


def test_the_pytorch_example(examples):
    model = runpy.run_path("torch_latent.py", run_name="__main__")["Jepa"]()
    summary = assess(model, "run", SHORT_GOALS | {"goals.tolerance": 0.2}, "gym:Pendulum-v1")
    assert summary["fidelity"]["rmse"][-1] < 0.3 * summary["fidelity"]["persistence_rmse"][-1]
    assert summary["decisions"]["rank_correlation"]["mean"] > 0.3


def test_the_adapter_for_stable_worldmodel(examples):
    import torch

    class Exact(torch.nn.Linear):
        """It takes and gives the shapes that LeWM does, with blocks of two actions."""

        def encode(self, info):
            mask = (info["pixels"][:, :, 0] - 0.2).relu()
            centres = (torch.arange(32) + 0.5) / 32
            place = torch.stack([mask.sum(-2) @ centres, mask.sum(-1) @ centres], -1)
            return {"emb": place / mask.sum((-2, -1))[..., None]}

        def rollout(self, info, action_sequence):
            start = self.encode({"pixels": info["pixels"][:, 0]})["emb"]
            steps = goal_toys.SPEED * action_sequence.unflatten(-1, (2, 2)).sum(-2)
            path = torch.nn.functional.pad(steps.cumsum(2), (0, 0, 1, 0)) + start[:, None]
            return {"predicted_emb": path.clip(0.05, 0.95)}

    model = runpy.run_path("swm_adapter.py")["Adapter"](Exact(1, 1), block=2)
    images = {"env.pixels": True, "env.image_size": 32, "env.action_repeat": 2}
    summary = assess(model, "run", SHORT_GOALS | images)
    assert success(summary) == [1, 1]
    assert summary["fidelity"]["rmse"][0] < 0.3 * summary["fidelity"]["persistence_rmse"][0]
