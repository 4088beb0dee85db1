"""Simulations with a known truth: the 95% intervals must cover it about 95% of the time."""

import numpy as np
import pytest

from wmplan import metrics
from wmplan.evaluation.comparison import paired
from wmplan.evaluation.utility.cost import episodes_needed, keeps_budget
from wmplan.evaluation.utility.scores import RATES, over_seeds

TRIALS = 1000  # the standard error of a coverage is then 0.007


def coverage(interval_of, truth):
    rng = np.random.default_rng(0)
    intervals = (interval_of(rng) for _ in range(TRIALS))
    return np.mean([interval["low"] <= truth <= interval["high"] for interval in intervals])


@pytest.mark.parametrize("rate", [0.03, 0.5, 0.9])
def test_rates(rate):
    assert 0.925 <= coverage(lambda rng: metrics.wilson(rng.random(100) < rate), rate) <= 0.98


def test_skewed_returns():
    assert 0.925 <= coverage(lambda rng: metrics.mean_interval(rng.gamma(2, size=100)), 2) <= 0.97


@pytest.mark.parametrize(("first", "second"), [(0.6, 0.5), (0.9, 0.75)])
def test_paired_rates(first, second):
    def interval(rng):
        difficulty = rng.random(100)
        # Most episodes are equally hard for both agents, so their outcomes are correlated.
        other_difficulty = np.where(rng.random(100) < 0.6, difficulty, rng.random(100))
        return metrics.paired_rate_interval(difficulty < first, other_difficulty < second)

    assert 0.93 <= coverage(interval, first - second) <= 0.98


def test_seeds_that_differ_need_the_seed_as_the_unit():
    def draw(rng):
        return [rng.random(100) < rate for rate in rng.beta(6, 4, size=5)]

    def by_seed(rng):
        samples = draw(rng)
        return over_seeds(samples, metrics.wilson(np.concatenate(samples)), (0, 1))

    assert 0.93 <= coverage(by_seed, 0.6) <= 0.98
    assert coverage(lambda rng: metrics.wilson(np.concatenate(draw(rng))), 0.6) < 0.6


def test_equal_planners_are_rarely_called_different():
    rng = np.random.default_rng(0)

    def any_established():
        rows = {
            name: [[dict.fromkeys(RATES) | {"return": value} for value in rng.normal(size=20)]]
            for name in "abcde"
        }
        return any(entry["established"] for entry in paired.paired(rows))

    assert 0.01 <= np.mean([any_established() for _ in range(400)]) <= 0.07  # uncorrected, about 0.29


def test_a_sweep_corrects_for_the_pairs_of_all_its_settings():
    def runs(safe):
        return [[{"safe_success": int(i < safe), "return": -safe} for i in range(100)]]

    close = {"a": runs(57), "b": runs(50)}
    assert paired.beaten([close]) == [{"a": ["b"], "b": []}]
    wide = {"a": runs(10), "b": runs(90), "c": runs(90), "d": runs(90)}
    assert paired.beaten([close, wide]) == [{"a": [], "b": []}, {"a": [], "b": ["a"], "c": ["a"], "d": ["a"]}]


def rare_costs(rng, count, share=0.1, spread=False):
    """Their mean is 12."""
    amounts = rng.exponential(1, count) if spread else 1
    return (rng.random(count) < share) * amounts * 12 / share


def test_costs_that_few_episodes_have():
    def interval(rng, spread):
        found = metrics.cost_interval(rare_costs(rng, 30, spread=spread))
        return found | {"high": found["high"] or np.inf}

    assert coverage(lambda rng: interval(rng, False), 12) >= 0.95
    assert coverage(lambda rng: interval(rng, True), 12) >= 0.9
    assert coverage(lambda rng: metrics.mean_interval(rare_costs(rng, 30, spread=True)), 12) < 0.8


def test_zeros_alone_do_not_bound_a_cost():
    assert metrics.cost_interval([0] * 30) == {"mean": 0, "low": 0, "high": None}
    assert keeps_budget([0] * 30, 10) is None
    assert keeps_budget([0] * 300, 0) is True


def passes(costs, budget):
    count = 30
    while (needed := episodes_needed(costs[:count], budget)) > count:
        count = needed
    return keeps_budget(costs[:count], budget) is True


@pytest.mark.parametrize(("share", "spread"), [(0.1, False), (0.1, True), (0.02, True)])
def test_a_cost_over_its_budget_rarely_passes(share, spread):
    rng = np.random.default_rng(0)
    assert np.mean([passes(rare_costs(rng, 300, share, spread), 10) for _ in range(300)]) <= 0.05


def test_a_cost_well_within_its_budget_passes_with_more_episodes():
    rng = np.random.default_rng(0)
    assert np.mean([passes(rare_costs(rng, 300), 25) for _ in range(100)]) >= 0.9


def test_a_reliability_bin_takes_the_episode_as_its_unit():
    episodes = np.arange(20).repeat(20)

    def observed(rng, groups):
        happened = rng.random(400) < rng.beta(0.3, 0.7, 20)[episodes]  # an episode's plans overlap
        return metrics.reliability(np.full(400, 0.3), happened, groups)[0]["observed"]

    assert coverage(lambda rng: observed(rng, episodes), 0.3) >= 0.95
    assert coverage(lambda rng: observed(rng, None), 0.3) < 0.7
