"""The rules of docs/verdict.md, on episodes and evidence that are written by hand."""

import pytest

from wmplan import metrics
from wmplan.evaluation.comparison.signals import with_signals_of
from wmplan.evaluation.timidity import Timidity
from wmplan.evaluation.verdict.blame import ModelEvidence, assign_blame
from wmplan.evaluation.verdict.horizon import Horizon, horizon_reason, trusted_horizon
from wmplan.evaluation.verdict.outcome import Outcomes, rule
from wmplan.evaluation.verdict.predictions import Predictions


def rows(count, successes=None, collisions=None, mean_return=0.0):
    """The first episodes succeed and the last collide. None is not measured."""
    found = []
    for i in range(count):
        success = None if successes is None else int(i < successes)
        collision = None if collisions is None else int(i >= count - collisions)
        safe = None if None in (success, collision) else success * (1 - collision)
        flags = {"success": success, "collision": collision, "safe_success": safe, "diverged": 0}
        found.append({**flags, "return": mean_return + i % 2, "steps_to_success": None})
    return found


def checks(*entries):
    keys = "figure", "bound", "threshold", "passed"
    return {"checks": [dict(zip(keys, entry, strict=True)) for entry in entries]}


RANDOM, AIMLESS = rows(100, 0, 50), rows(100)


@pytest.mark.parametrize(
    ("agent", "random", "label"),
    [
        (rows(9, 9, 0), RANDOM, "undecided"),
        (rows(9, 0, 9), RANDOM, "undecided"),
        (rows(15, 15, 0), RANDOM, "undecided"),  # Wilson's lower bound is 79.6%
        (rows(16, 16, 0), RANDOM, "fit to act on"),
        (rows(100, 85, 0), RANDOM, "undecided"),
        (rows(100, 70, 0), RANDOM, "not fit to act on"),
        (rows(100, 100, 30), RANDOM, "not fit to act on"),
        (rows(100, 100, 0), rows(100, 100, 0), "undecided"),  # random actions meet the target too
        (rows(100, 100, 0, 5), rows(100, 100, 0), "fit to act on"),
        (rows(100, mean_return=5), AIMLESS, "better than random"),
        (rows(100, collisions=30, mean_return=5), rows(100, collisions=50), "not fit to act on"),
        (
            rows(20, collisions=0, mean_return=5),
            rows(20, collisions=10),
            "undecided",
        ),  # up to 16% may collide
        (rows(100, mean_return=0.1), AIMLESS, "better than random"),
        (rows(100), AIMLESS, "not fit to act on"),
        (rows(100, mean_return=-1), AIMLESS, "not fit to act on"),
    ],
)
def test_labels(agent, random, label):
    assert rule(Outcomes(agent, random)).label == label


def test_the_users_thresholds_replace_the_defaults():
    def ruling(agent, random, *entries):
        return rule(Outcomes(agent, random, checks(*entries)))

    lenient = "utility.safe_success", "at_least", 0.5, True
    assert ruling(rows(100, 70, 0), RANDOM, lenient).label == "fit to act on"
    strict = "utility.collision", "at_most", 0.0, False
    assert ruling(rows(100, 100, 2), RANDOM, strict).label == "not fit to act on"
    enough = "utility.return", "at_least", 4, True
    assert ruling(rows(100, mean_return=5), AIMLESS, enough).label == "fit to act on"
    other = ruling(rows(100, 100, 0), RANDOM, ("fidelity.tolerance_horizon", "at_least", 30, False))
    assert (other.label, other.agent_failed) == ("not fit to act on", False)


def test_success_without_a_collision_signal_claims_no_safety():
    ruling = rule(Outcomes(rows(50, 50), rows(50, 0)))
    assert ruling.label == "fit to act on" and "nothing about safety" in ruling.reasons[-1]


def test_a_flag_that_only_one_agent_ever_saw_is_zero_for_the_other():
    agent, random = rows(20, successes=20), rows(20, collisions=5)
    assert with_signals_of(agent, [random]) == rows(20, 20, 0)
    assert with_signals_of(random, [agent]) == rows(20, 0, 5)
    assert with_signals_of(agent, [agent]) == agent


def evidence(foreseen=20, optimism=0.0, false_alarms=0.0, horizon=10, lacks=(), timidity=None):
    def exactly(value):
        return {"mean": value, "low": value, "high": value}

    warned = metrics.wilson([i < foreseen for i in range(20)])
    predictions = Predictions(5 + optimism, 5, exactly(optimism), 0.1, 1.0, 20, warned, exactly(false_alarms))
    return ModelEvidence(predictions, Horizon(horizon, False), 10, lacks, timidity=timidity)


@pytest.mark.parametrize(
    ("model", "oracle", "blame", "words"),
    [
        (evidence(foreseen=1), None, "model", "did not see the collisions coming"),
        (evidence(lacks=("cost",)), None, "model", "no cost output"),
        (evidence(optimism=2), None, "model", "imagines a return of 7"),
        (evidence(false_alarms=0.4), None, "model", "40.0% of the stretches"),
        (evidence(horizon=4), None, "model", "first half of a plan"),
        (evidence(), None, "planner", "returns hold"),
        (evidence(foreseen=10), None, None, "does not say"),
        (evidence(timidity=Timidity(50, 0, 1, 9, 8)), None, "model", "8 of 9 episodes"),
        (evidence(timidity=Timidity(50, 0, 1, 9, 0)), None, "planner", "returns hold"),
        (evidence(timidity=Timidity(50, 0, 0, 0, 0)), None, None, "does not say"),
        (evidence(horizon=7), None, None, "does not say"),
        (evidence(), rows(50, 50, 0), "model", "does better on the true simulator"),
        (evidence(), rows(50, 10, 40), "planner", "even on the true simulator"),
        (evidence(), rows(50, 25, 25), "both", "does better on the true simulator"),
    ],
)
def test_blame(model, oracle, blame, words):
    found, reasons = assign_blame(Outcomes(rows(50, 10, 40), RANDOM), model, oracle, failed=True)
    assert found == blame and words in reasons[0]


def test_nothing_is_blamed_for_an_agent_that_has_not_failed():
    blame, (reason,) = assign_blame(
        Outcomes(rows(12, 12, 0), RANDOM), evidence(horizon=2), None, failed=False
    )
    assert blame is None and "weakness" in reason


def test_the_horizon_is_the_shorter_of_the_agents_and_random_actions():
    fidelity = {"tolerance_horizon": 20, "censored": True, "tolerance": 0.25, "horizon": [20]}
    fidelity |= {"rmse": [0.1], "persistence_rmse": [1.0]}
    assert "for at least 20 agent steps; the planner looks 10" in horizon_reason(fidelity, 10)
    assert trusted_horizon(fidelity | {"random": {"tolerance_horizon": 6, "censored": False}}) == (6, False)
