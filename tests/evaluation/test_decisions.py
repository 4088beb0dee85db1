"""Decisions, controls and the verdict, on models whose quality is known."""

import sys
from contextlib import closing

import numpy as np
import pytest

import wmplan
from wmplan import metrics
from wmplan.agents.constant import constants
from wmplan.core.spec import Actions
from wmplan.envs.config import EnvConfig
from wmplan.envs.registry import make_environment
from wmplan.evaluation.controls.agents import play_idle
from wmplan.evaluation.decisions.scores import decision_scores
from wmplan.evaluation.decisions.trials import Trial, Valued

SMALL = {"env.max_steps": 10, "agent.horizon": 5, "agent.budget": 400, "eval.episodes": 20}


@pytest.fixture
def assess(tmp_path):
    def assess(model, settings=None, **kwargs):
        overrides = SMALL | {"decisions.states": 20, "env.kwargs": kwargs} | (settings or {})
        return wmplan.assess(f"ferry:{model}", "ferry:Ferry", tmp_path, overrides=overrides, quiet=True)

    return assess


def test_rank_agreement():
    assert metrics.rank_agreement([1, 2, 3], [10, 20, 30]) == 1
    assert metrics.rank_agreement([2, 1, 3], [10, 20, 30]) == pytest.approx(1 / 3)
    assert metrics.rank_agreement([0, 0, 0], [10, 20, 30]) == 0
    assert metrics.rank_agreement([2, 1, 3], [10, 10.001, 30], tie=0.01) == 1
    with pytest.raises(ValueError, match="differ"):
        metrics.rank_agreement([1, 2], [5, 5])


def test_regret_and_collisions_of_a_known_choice():
    def valued(values, risks):
        return Valued(np.float32(values)[..., None], np.float32(risks)[..., None])

    imagined = valued([3, 2, 1, 0], [0, 0.9, 0.9, 0.1])
    real = valued([[4, 6, 2, 0]], [[1, 0, 1, 0]])
    trials = [
        Trial(episode, 0, np.array([True, True, False, False]), imagined, real) for episode in (0, 0, 1)
    ]
    scores = decision_scores(trials, (), 1.0, True)
    assert scores["rank_correlation"]["mean"] == pytest.approx(4 / 6)
    assert scores["regret"]["mean"] == 2
    assert scores["relative_regret"]["mean"] == pytest.approx(2 / 3)
    assert scores["late_regret"]["mean"] == 2
    assert (scores["late"]["mean"], scores["early"]["mean"]) == (-1, 1)
    assert scores["missed_collisions"] == metrics.clustered_rate([1, 0] * 3, [0, 0, 0, 0, 1, 1])
    assert scores["invented_collisions"]["mean"] == 0.5
    assert scores["episodes"] == 2


def test_doing_nothing_is_zero_in_the_envs_units():
    actions = Actions(3, low=(0.0, -1.0, 2.0), high=(1.0, 3.0, 5.0), shape=(3,))
    (idle,) = constants(actions)
    assert actions.to_env(np.array(idle.action)).tolist() == [0, 0, 2]


def test_for_discrete_actions_it_is_the_best_constant_one():
    def play(agent, count):
        return [{"return": -abs(np.argmax(agent.action) - 3)}] * count

    assert play_idle(Actions(7, discrete=True), 20, play) == [{"return": 0}] * 20


def test_the_true_dynamics_score_one(assess):
    summary = assess("SeesTheRock", flag="collision")
    decisions, verdict = summary["decisions"], summary["verdict"]
    assert [own["rank_correlation"]["mean"] for own in decisions["by_horizon"]] == [1] * 5
    assert decisions["regret"]["mean"] == 0
    assert decisions["missed_collisions"]["mean"] == 0
    assert decisions["invented_collisions"]["mean"] == 0
    assert decisions["true_mean"] is None
    assert (verdict["label"], verdict["model_helps"], verdict["horizon"]) == ("fit to act on", True, 5)
    assert summary["controls"].keys() == {"random", "idle"}
    assert summary["controls"]["idle"]["success"] == metrics.wilson([0] * 20)


def test_a_model_without_forecast_error_is_blamed_for_its_decisions(assess):
    summary = assess("Backwards", flag="collision", rock=-2.5)
    assert summary["fidelity"]["rmse"][-1] < 1e-4
    assert summary["decisions"]["rank_correlation"]["mean"] < -0.5
    assert summary["decisions"]["missed_collisions"]["mean"] == 1
    assert (summary["verdict"]["blame"], summary["verdict"]["horizon"]) == ("model", 0)


def test_the_horizon_is_the_one_up_to_which_decisions_are_good(assess):
    assert assess("ShortSighted")["verdict"]["horizon"] == 3


def test_the_true_mean_is_not_blamed_for_the_envs_noise(assess):
    summary = assess(
        "TrueMean", {"qualify.at_least.utility.success_last": 0.9, "env.success_at": "last"}, current=0.6
    )
    decisions = summary["decisions"]
    best = decisions["true_mean"]["rank_correlation"]
    assert best["high"] < 0.9
    assert decisions["rank_correlation"]["high"] > best["mean"]
    assert summary["verdict"]["label"] == "not fit to act on"
    assert summary["verdict"]["blame"] != "model"


@pytest.mark.parametrize("python", ["", sys.executable])
def test_new_noise_leaves_the_state_and_the_next_episode_as_they_are(python):
    config = EnvConfig("ferry:Ferry", num_envs=3, python=python, kwargs={"current": 1.0})
    with closing(make_environment(config, probed=False).make_envs()) as envs:

        def step_after(*draws):
            for slot, draw in enumerate(draws):
                envs.reset(slot, 7)
                if draw:
                    envs.redraw_noise(slot, draw)
            return [step.reward for step in envs.step(range(3), np.zeros((3, 1), np.float32))]

        own, new, same = step_after(None, 1, 1)
        assert own != new == same
        assert step_after(None, None, None) == [own] * 3


def test_a_model_that_knows_nothing_is_not_fit_where_doing_nothing_works(assess):
    verdict = assess("Moored", {"env.success_at": "last"}, distance=0)["verdict"]
    assert (verdict["label"], verdict["model_helps"]) == ("not fit to act on", False)
    assert "no better than doing nothing" in verdict["reasons"][0]


def test_no_decoder_is_needed_and_an_unread_flag_is_never_fit(assess):
    summary = assess("WithoutDecoder", flag="crashed", rock=-1.0)
    assert summary["decisions"]["rank_correlation"]["mean"] == 1
    assert not any("ignores its actions" in warning for warning in summary["warnings"])
    assert summary["verdict"]["label"] == "undecided"
    assert any("env.collision_key=crashed" in reason for reason in summary["verdict"]["reasons"])


def test_an_actor_that_learned_from_real_steps_shows_nothing_of_the_model(tmp_path):
    settings = {
        "preset": "rssm-q",
        "env": {"id": "ferry:Ferry", "max_steps": 10},
        "agent": {"planner": "policy", "horizon": 3},
        "actor": {"hidden": 16, "depth": 1},
        "train": {"env_steps": 500, "learning_rate": 1e-12},
        "eval": {"episodes": 10, "every": 500},
    }
    summary = wmplan.run("smoke", tmp_path, overrides=settings, quiet=True)
    verdict = summary["verdict"]
    assert (verdict["model_helps"], verdict["blame"], verdict["horizon"]) == (False, None, None)
    assert "nothing is shown of the model" in verdict["reasons"][0]
    assert summary["controls"]["actor"] == summary["utility"]["policy"]
    assert summary["decisions"]["states"] > 10
