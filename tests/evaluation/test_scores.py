from dataclasses import replace
from functools import partial
from itertools import accumulate

import numpy as np
import pytest
from toys import LINE, UNIT, Counter, Line, LineEnv, episode_of, moments_of, play

from wmplan.agents.mpc import Mpc
from wmplan.agents.objective import Objective
from wmplan.config.schema import Config, EvalConfig
from wmplan.core.protocols import PlanSpace
from wmplan.data.moments import Moments
from wmplan.envs.environment import Environment
from wmplan.envs.gym.vector import GymVectorEnv
from wmplan.evaluation.comparison import exploitation, paired
from wmplan.evaluation.context import Context
from wmplan.evaluation.fidelity.curves import common_starts, error_curves, whole_steps
from wmplan.evaluation.forecaster import Forecaster
from wmplan.evaluation.utility.scores import record, summarise
from wmplan.planners.cem import Cem


def figures(episodes, moments=None):
    return summarise([record(episodes, (), moments or Moments.empty(1)).rows])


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
    assert len(record([good, bad], (), Moments.empty(1)).episodes) == 1


def test_three_perfect_seeds_are_not_certainty():
    rows = record(with_events({3: {"success": True}}) * 10, (), Moments.empty(1)).rows
    assert summarise([rows] * 3)["success"]["low"] == pytest.approx(0.886, abs=1e-3)


def score(episodes, horizon=5, model=None, **options):
    model = model or Line()
    config = Config(eval=EvalConfig(horizon=horizon))
    moments = moments_of(*episodes)
    context = Context(config, Environment(LINE, None), None, model, UNIT, moments, Forecaster(model), None)
    return error_curves(context, episodes, **options)


def test_the_true_model_has_no_error_unless_the_actions_are_shifted():
    exact = score([episode_of([0, 1, 3, 6], [1, 2, 3])])
    std = np.std([0, 1, 3, 6])
    assert (exact["horizon"], exact["forecasts"]) == ([1, 2, 3], [1, 1, 1])
    assert exact["rmse"] == exact["mase"] == exact["crps"] == [0, 0, 0]
    assert exact["persistence_rmse"] == pytest.approx(np.array([1, 3, 6]) / std)
    assert (exact["tolerance_horizon"], exact["censored"]) == (3, True)

    shifted = score([episode_of([0, 1, 3, 6], [0, 1, 2])])
    assert shifted["rmse"] == shifted["crps"] == pytest.approx(np.array([1, 2, 3]) / std)
    assert shifted["mase"] == pytest.approx([0.5, 1, 1.5])
    assert (shifted["tolerance_horizon"], shifted["censored"]) == (0, False)


def test_beliefs_carry_through_a_long_episode():
    class Blind(Line):
        def observe(self, params, belief, action, obs, key):
            return belief + action

    actions = np.random.default_rng(0).integers(-3, 4, 150)
    episode = episode_of(np.cumsum([0, *actions]), actions)
    assert score([episode], 4, Blind())["rmse"] == [0] * 4


def walks(lengths, step=lambda x, a: x + a):
    rng = np.random.default_rng(0)
    episodes = []
    for length in lengths:
        actions = rng.uniform(-1, 1, length)
        episodes.append(episode_of(list(accumulate(actions, step, initial=rng.normal())), actions))
    return episodes


def test_every_horizon_is_scored_on_the_same_starts():
    """The model is wrong in the short episodes alone, so mixing them in would bend the curve."""
    result = score(walks([40] * 4) + walks([4] * 10, lambda x, a: x - a), 10)
    assert (result["starts"], result["episodes"], result["forecasts"]) == (124, 4, [124] * 10)
    assert result["rmse"] == pytest.approx([0] * 10, abs=1e-5)


def test_one_long_episode_does_not_become_the_whole_population():
    result = score(walks([12] * 30 + [21]), 20)
    assert result["horizon"][-1] == 10
    assert (result["starts"], result["episodes"]) == (102, 31)


@pytest.mark.parametrize(("env_steps", "lengths"), [(6, [3]), (5, [2]), (1, [])])
def test_a_last_step_that_ends_within_the_repeat_is_not_scored(env_steps, lengths):
    episodes = play(partial(Counter, env_steps), [0], repeat=2)
    assert [episode.length for episode in whole_steps(episodes, 2)] == lengths


def test_the_linear_model_is_exact_on_linear_dynamics_alone():
    linear = score(walks([30] * 6, lambda x, a: 0.8 * x + 0.5 * a + 1), 8)
    assert max(linear["linear_rmse"]) < 1e-4
    assert min(linear["rmse"]) > 0.1
    assert min(score(walks([30] * 6, lambda x, a: np.sin(3 * x) + a), 8)["linear_rmse"]) > 0.3


def test_the_linear_model_is_never_fitted_to_the_episode_that_it_forecasts():
    opposite = walks([30]) + walks([30], lambda x, a: x - a)
    result = score(opposite, 1)
    assert result["linear_rmse"][0] == pytest.approx(2 * result["persistence_rmse"][0], rel=1e-3)
    assert score(opposite[:1], 1)["linear_rmse"] is None


def test_starts_around_contacts_are_the_three_rows_before_each():
    (free,) = walks([30])
    hit = replace(free, rows=free.rows._replace(cost=np.isin(np.arange(31), [2, 10, 29]).astype(float)))
    starts, horizon = common_starts([free, hit], 5, 100, near_contacts=True)
    assert ([row for _, row in starts], horizon) == ([0, 1, 7, 8, 9], 5)
    assert score([free], 5, near_contacts=True) is None


def audit(model):
    make = partial(LineEnv, 12, wall=2.5)
    episodes = play(make, range(4), 2, agent=Mpc(model, Cem(PlanSpace(3, 1, 60)), Objective(), LINE.actions))
    return exploitation.summarise(
        [exploitation.audit_plans(Forecaster(model), UNIT, episodes, GymVectorEnv(make, 3), 1)], True
    )


def test_a_true_model_cannot_be_exploited_and_a_wrong_one_is():
    class Optimistic(Line):
        def predict(self, params, belief):
            return super().predict(params, belief)._replace(reward=belief[0] + 1)

    honest, wrong = audit(Line(wall=2.5)), audit(Optimistic())
    assert (honest["plans"], honest["brier"]) == (40, 0)
    assert honest["optimism"]["mean"] == pytest.approx(0, abs=1e-4)
    assert wrong["optimism"]["mean"] == pytest.approx(3, abs=1e-4)
    assert wrong["predicted_collision"] == 0
    assert wrong["brier"] == wrong["realised_collision"] > 0.8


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
