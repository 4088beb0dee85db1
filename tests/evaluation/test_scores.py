from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from toys import LINE, UNIT, Counter, Line, LineEnv, episode_of, moments_of, play

from wmplan.agents.mpc import Mpc
from wmplan.agents.objective import Objective
from wmplan.core.protocols import PlanSpace
from wmplan.data.moments import Moments
from wmplan.envs.gym_lanes import GymLanes
from wmplan.evaluation import exploitation, paired, utility
from wmplan.evaluation.fidelity import fidelity
from wmplan.evaluation.forecaster import Forecaster
from wmplan.planners.cem import Cem


def figures(episodes, moments=None):
    return utility.summarise([utility.record(episodes, (), moments or Moments.empty(1)).rows])


def with_events(events, length=10):
    return play(partial(Counter, length, events=events), [0])


def test_success_at_any_step_counts_and_a_fall_does_not():
    assert figures(with_events({3: {"success": True}, 10: {"success": False}}))["success"]["mean"] == 1
    assert figures(with_events({2: {"is_success": False}}, length=2))["success"]["mean"] == 0


def test_a_missing_signal_is_not_measured():
    result = figures(with_events({1: {"collision": False}}))
    assert (result["success"], result["safe_success"], result["collision"]["mean"]) == (None, None, 0)
    assert result["return"]["mean"] == 10


def test_a_flag_seen_only_in_training_is_measured_as_zero():
    moments = moments_of(*with_events({1: {"collision": True}}))
    assert figures(with_events({}), moments)["collision"]["mean"] == 0


def test_steps_to_success_are_averaged_over_successes():
    arrived = {"success": True, "collision": False}
    episodes = [
        *with_events({3: arrived, 4: arrived}),
        *with_events({}),
        *with_events({1: {"collision": 1}, 7: arrived}),
    ]
    result = figures(episodes)
    assert [result[name]["mean"] for name in ("success", "safe_success", "steps_to_success")] == [
        2 / 3,
        1 / 3,
        5,
    ]


def test_a_diverged_episode_is_counted_and_is_no_success():
    (good,) = with_events({3: {"success": True}})
    bad = replace(good, index=1, rows=good.rows._replace(diverged=np.arange(11) == 10))
    result = figures([good, bad])
    assert (result["episodes"], result["diverged"], result["success"]["mean"]) == (2, 1, 0.5)
    assert len(utility.record([good, bad], (), Moments.empty(1)).episodes) == 1


def test_three_perfect_seeds_are_not_certainty():
    rows = utility.record(with_events({3: {"success": True}}) * 10, (), Moments.empty(1)).rows
    assert utility.summarise([rows] * 3)["success"]["low"] == pytest.approx(0.886, abs=1e-3)


def curves(episode, horizon=5):
    return fidelity(Forecaster(Line()), UNIT, moments_of(episode), [episode], horizon, 0.25)


def test_the_true_model_has_no_error_unless_the_actions_are_shifted():
    exact, std = curves(episode_of([0, 1, 3, 6], [1, 2, 3])), np.std([0, 1, 3, 6])
    assert (exact["horizon"], exact["forecasts"]) == ([1, 2, 3], [3, 2, 1])
    assert exact["rmse"] == exact["mase"] == exact["crps"] == [0, 0, 0]
    assert exact["persistence_rmse"] == pytest.approx(np.sqrt([14 / 3, 17, 36]) / std)
    assert (exact["tolerance_horizon"], exact["censored"]) == (3, True)

    shifted = curves(episode_of([0, 1, 3, 6], [0, 1, 2]))
    assert shifted["rmse"] == shifted["crps"] == pytest.approx(np.array([1, 2, 3]) / std)
    assert shifted["mase"] == pytest.approx([0.5, 1, 1.5])
    assert (shifted["tolerance_horizon"], shifted["censored"]) == (0, False)


def test_beliefs_carry_through_a_long_episode():
    class Blind(Line):
        def observe(self, params, belief, action, obs, key):
            return belief + action

    actions = np.random.default_rng(0).integers(-3, 4, 150)
    episode = episode_of(np.cumsum([0, *actions]), actions)
    assert fidelity(Forecaster(Blind()), UNIT, moments_of(episode), [episode], 4, 0.1)["rmse"] == [0] * 4


def audit(model):
    make = partial(LineEnv, 12, wall=2.5)
    episodes = play(make, range(4), 2, agent=Mpc(model, Cem(PlanSpace(3, 1, 60)), Objective(), LINE.actions))
    return exploitation.summarise(
        [exploitation.audit_plans(Forecaster(model), UNIT, episodes, GymLanes(make, 3), 1)], True
    )


def test_a_true_model_cannot_be_exploited_and_a_wrong_one_is():
    class Flattering(Line):
        def predict(self, params, belief):
            return super().predict(params, belief)._replace(reward=belief[0] + 1)

    honest, wrong = audit(Line(wall=2.5)), audit(Flattering())
    assert (honest["plans"], honest["brier"]) == (40, 0)
    assert honest["optimism"]["mean"] == pytest.approx(0, abs=1e-4)
    assert wrong["optimism"]["mean"] == pytest.approx(3, abs=1e-4)
    assert wrong["predicted_collision"] == 0 and wrong["brier"] == wrong["realised_collision"] > 0.8


def rows_with(safe, count=100):
    flags = [int(i < safe) for i in range(count)]
    return [[{"success": 1, "collision": 1 - flag, "safe_success": flag, "return": flag} for flag in flags]]


def test_paired_differences_say_what_is_established():
    found = paired.paired({"a": rows_with(60), "b": rows_with(90), "c": rows_with(91)})
    verdicts = {(d["a"], d["b"], d["figure"]): d["better"] for d in found}
    assert verdicts["a", "b", "safe_success"] == verdicts["a", "b", "collision"] == "b"
    assert verdicts["b", "c", "safe_success"] is verdicts["a", "b", "success"] is None
    assert found[0]["confidence"] == 1 - 0.05 / 12


def test_a_gap_that_changes_sign_between_seeds_is_not_established():
    gap = paired.difference(rows_with(90) + rows_with(90) + rows_with(50), rows_with(60) * 3, "safe_success")
    assert gap["low"] < 0 < gap["mean"]


def test_the_parts_of_the_shortfall_add_up():
    split = paired.shortfall(learned=rows_with(70), oracle=rows_with(95))
    assert [split[part]["mean"] for part in ("model", "planner", "total")] == pytest.approx([0.25, 0.05, 0.3])
