"""The rules of docs/verdict.md, on episodes and evidence that are made up for each case."""

import pytest

from wmplan import metrics
from wmplan.envs.config import EnvConfig
from wmplan.evaluation.comparison.signals import with_signals_of
from wmplan.evaluation.verdict.blame import assign_blame
from wmplan.evaluation.verdict.evidence import Outcomes
from wmplan.evaluation.verdict.outcome import rule
from wmplan.evaluation.verdict.safety import unread_flags


def rows(count, successes=None, collisions=None, mean_return=0.0, spread=1, **others):
    """The first episodes succeed and the last collide. None is not measured."""
    found = []
    for i in range(count):
        success = None if successes is None else int(i < successes)
        collision = None if collisions is None else int(i >= count - collisions)
        safe = None if None in (success, collision) else success * (1 - collision)
        flags = {"success": success, "collision": collision, "safe_success": safe}
        flags |= {"success_any": success, "success_last": success}
        rest = {"diverged": 0, "ended_early": 0, "env_steps": 30, "steps_to_success": None}
        found.append({**flags, **rest, "return": mean_return + spread * (i % 2), **others})
    return found


def ruling(agent, random, *thresholds, idle=None, actor=None, **evidence):
    keys = "figure", "bound", "threshold", "passed"
    qualification = {"checks": [dict(zip(keys, entry, strict=True)) for entry in thresholds]}
    controls = {"random": random, "idle": idle or random} | ({"actor": actor} if actor else {})
    return rule(Outcomes(agent, controls, qualification, **evidence))


RANDOM, AIMLESS, PERFECT = rows(100, 0, 50), rows(100), rows(100, 100, 0)


@pytest.mark.parametrize(
    ("agent", "random", "label", "helps"),
    [
        (rows(9, 9, 0), RANDOM, "undecided", None),
        (rows(9, 0, 9), RANDOM, "undecided", None),
        (rows(15, 15, 0), RANDOM, "undecided", True),  # Wilson's lower bound is 79.6%
        (rows(16, 16, 0), RANDOM, "fit to act on", True),
        (rows(100, 85, 0), RANDOM, "undecided", True),
        (rows(100, 70, 0), RANDOM, "not fit to act on", True),
        (rows(100, 100, 30), RANDOM, "not fit to act on", True),
        (PERFECT, PERFECT, "undecided", None),  # random actions meet the target too
        (rows(100, 100, 0, 5), PERFECT, "fit to act on", True),
        (rows(100, mean_return=5), AIMLESS, "better than random", True),
        (rows(100, collisions=30, mean_return=5), rows(100, collisions=50), "not fit to act on", True),
        # Up to 16% may collide.
        (rows(20, collisions=0, mean_return=5), rows(20, collisions=10), "undecided", True),
        (rows(100, mean_return=0.1), AIMLESS, "better than random", True),
        (rows(100), AIMLESS, "not fit to act on", False),
        (rows(100, mean_return=-1), AIMLESS, "not fit to act on", False),
        (rows(100, 100, 0, identical=1), RANDOM, "undecided", True),
    ],
)
def test_labels(agent, random, label, helps):
    found = ruling(agent, random)
    assert found.label == label
    assert found.model_helps is helps


@pytest.mark.parametrize("agent", [PERFECT, rows(100, 100, 0, spread=0, identical=1)])
def test_a_task_that_doing_nothing_solves_was_solved_without_the_model(agent):
    found = ruling(agent, RANDOM, idle=agent)
    assert (found.label, found.model_helps, found.agent_failed) == ("not fit to act on", False, False)
    assert "solved without the model. The agent does no better than doing nothing" in found.reasons[0]


def test_a_tiny_gain_in_return_is_none_however_sure():
    agent, idle = rows(50, mean_return=147, spread=40), rows(50, mean_return=146, spread=40)
    found = ruling(agent, rows(50, mean_return=20), idle=idle)
    assert (found.label, found.model_helps) == ("not fit to act on", False)


@pytest.mark.parametrize(
    ("actor", "evidence", "label", "helps"),
    [
        (PERFECT, {"searches": False}, "undecided", False),
        (PERFECT, {}, "undecided", False),
        (rows(100, 100, 0, 5), {}, "not fit to act on", False),  # planning makes it worse
        (rows(100, 60, 0), {}, "fit to act on", True),
        (rows(100, 100, 0, -5), {}, "fit to act on", True),
        (rows(100, 60, 0), {"model_is_uninformed": True}, "undecided", None),
    ],
)
def test_planning_has_to_beat_an_actor_that_learned_from_real_steps(actor, evidence, label, helps):
    found = ruling(PERFECT, RANDOM, actor=actor, **evidence)
    assert (found.label, found.model_helps) == (label, helps)


def test_keeping_a_budget_that_the_actor_breaks_is_a_gain():
    agent, actor = rows(50, mean_return=20, cost=2.0), rows(50, mean_return=23, cost=30.0)
    budget = {"cost_budget": 10, "budget_covers_collisions": True}
    assert ruling(agent, rows(50, cost=0.0), actor=actor, **budget).model_helps is True


def test_a_budget_does_not_excuse_collisions_that_have_no_cost():
    agent, random = rows(300, 300, 300, cost=0.0), rows(300, 0, 0, cost=0.0)
    assert ruling(agent, random, cost_budget=1).label == "not fit to act on"
    assert ruling(agent, random, cost_budget=1, budget_covers_collisions=True).label == "fit to act on"


@pytest.mark.parametrize(
    ("settings", "keys", "unread"),
    [
        ({}, {"success", "crashed", "hit_wall", "reward_contact", "white"}, ["crashed", "hit_wall"]),
        ({}, {"collision", "collision_force"}, []),
        ({"collision_key": "crashed"}, {"crashed"}, []),
        ({"collision_key": "crashd"}, {"crashed"}, ["crashed"]),
        ({"collision_key": "none"}, {"crashed"}, []),
        ({"cost_key": "cost"}, {"cost", "crashed"}, ["crashed"]),
    ],
)
def test_flags_that_go_unread(settings, keys, unread):
    assert unread_flags(EnvConfig(**settings), keys) == unread


def test_early_terminations_are_reported():
    found = ruling(rows(20, mean_return=5, ended_early=1), rows(20))
    assert any("terminated 20 of 20 episodes early" in reason for reason in found.reasons)


def test_the_users_thresholds_replace_the_defaults():
    lenient = "utility.safe_success", "at_least", 0.5, True
    assert ruling(rows(100, 70, 0), RANDOM, lenient).label == "fit to act on"
    strict = "utility.collision", "at_most", 0.0, False
    assert ruling(rows(100, 100, 2), RANDOM, strict).label == "not fit to act on"
    enough = "utility.return", "at_least", 4, True
    assert ruling(rows(100, mean_return=5), AIMLESS, enough).label == "fit to act on"
    other = ruling(PERFECT, RANDOM, ("fidelity.tolerance_horizon", "at_least", 30, False))
    assert (other.label, other.agent_failed) == ("not fit to act on", False)


def test_success_without_a_collision_signal_claims_no_safety():
    found = ruling(rows(50, 50), rows(50, 0))
    assert found.label == "fit to act on"
    assert "nothing about safety" in found.reasons[-1]


def test_a_flag_that_only_one_agent_ever_saw_is_zero_for_the_other():
    agent, random = rows(20, successes=20), rows(20, collisions=5)
    assert with_signals_of(agent, [random]) == rows(20, 20, 0)
    assert with_signals_of(random, [agent]) == rows(20, 0, 5)
    assert with_signals_of(agent, [agent]) == agent


def decisions(rank=0.95, regret=0.04, late=0.1, missed=0, invented=0, true_mean=None, in_failures=None):
    """`missed` and `invented` are out of 20 episodes."""

    def about(value):
        return {"mean": value, "low": value - 0.05, "high": value + 0.05}

    return {
        "rank_correlation": about(rank),
        "relative_regret": about(regret),
        "late_regret": about(late),
        "missed_collisions": metrics.wilson([i < missed for i in range(20)]),
        "invented_collisions": metrics.wilson([i < invented for i in range(20)]),
        "true_mean": true_mean,
        "in_failures": in_failures,
    }


FAILING = Outcomes(rows(50, 10, 40), {"random": RANDOM})


@pytest.mark.parametrize(
    ("evidence", "oracle", "blame", "words"),
    [
        (decisions(missed=19), None, "model", "misses 95.0%"),
        (decisions(invented=12), None, "model", "predicts a collision for 60.0%"),
        (decisions(rank=0.1), None, "model", "rank correlation of 0.10"),
        (decisions(regret=0.6), None, "model", "loses 60.0%"),
        (decisions(in_failures=decisions(rank=-0.5)), None, "model", "in the failed episodes"),
        (decisions(), None, "planner", "orders the candidates well"),
        (decisions(late=0.6), None, "model", "late in the search"),
        (decisions(regret=0.01, late=0.6), None, "planner", "orders the candidates well"),
        (decisions(0.3, 0.4, true_mean=decisions(0.3, 0.4)), None, "planner", "orders the candidates well"),
        (decisions(rank=0.85), None, None, "does not say"),
        (decisions(missed=12), None, None, "does not say"),
        (None, None, None, "does not say"),
        (decisions(), rows(50, 50, 0), "model", "does better on the true simulator"),
        (decisions(), rows(50, 10, 40), "planner", "even on the true simulator"),
        (decisions(), rows(50, 25, 25), "both", "does better on the true simulator"),
    ],
)
def test_blame(evidence, oracle, blame, words):
    found, reasons = assign_blame(FAILING, evidence, (), oracle, failed=True)
    assert found == blame
    assert words in reasons[0]


def test_a_model_without_a_cost_output_is_to_blame_for_collisions():
    assert assign_blame(FAILING, decisions(), ("cost",), None, failed=True)[0] == "model"


def test_nothing_is_blamed_for_an_agent_that_has_not_failed():
    outcomes = Outcomes(rows(12, 12, 0), {"random": RANDOM})
    blame, (reason,) = assign_blame(outcomes, decisions(rank=0), (), None, failed=False)
    assert blame is None
    assert "weakness" in reason
