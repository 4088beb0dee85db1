import numpy as np
import pytest
from scipy import linalg, stats

from wmplan import metrics


def test_rows_count_for_themselves():
    counts = metrics.alarm_counts([0, 0, 1, 1, 1, 1], [1, 0, 0, 0, 0, 1])
    assert counts == {"tp": 1, "fp": 1, "fn": 3, "tn": 1}
    assert list(metrics.alarm_rates(**counts).values()) == [1 / 3, 1 / 2, 3 / 4]
    assert metrics.alarm_rates(0, 0, 0, 5)["f1"] is None


def test_lead_delay_and_miss():
    faulty, alarms = np.zeros((2, 30))
    faulty[[5, 6, 15, 16, 17, 25]], alarms[[0, 3, 17, 20]] = 1, 1
    leads, outside = metrics.lead_times(faulty, alarms, 10 * np.arange(30), window=3)
    assert leads == [20, -20, None]
    assert np.flatnonzero(outside * alarms).tolist() == [0, 20]


def test_correlations():
    x, y = np.random.default_rng(0).normal(size=(2, 12))
    expected = stats.pearsonr(x, y)
    assert list(metrics.pearson(x, y).values()) == pytest.approx(
        [expected[0], *expected.confidence_interval()]
    )
    assert metrics.spearman(x.round(), y)["mean"] == pytest.approx(stats.spearmanr(x.round(), y)[0])
    assert metrics.spearman(x, np.exp(x))["low"] is None
    assert metrics.pearson(x, 0 * y + 0.1) is None


def test_distances_between_sets_are_their_definitions():
    a, b = np.random.default_rng(0).normal(size=(2, 40, 3)) * [[[1, 2, 3]], [[2, 1, 1]]] + [[[0]], [[1]]]
    p, q = np.cov(a.T), np.cov(b.T)
    frechet = ((a.mean(0) - b.mean(0)) ** 2).sum() + np.trace(p + q - 2 * linalg.sqrtm(p @ q).real)
    assert metrics.frechet_distance(a, b) == pytest.approx(frechet)
    assert metrics.frechet_distance(a.T, a.T) == pytest.approx(0, abs=1e-9)  # fewer vectors than dimensions
    kernel = [((x @ y.T / 3) ** 2).mean() for x, y in ((a, a), (b, b), (a, b))]
    assert metrics.kernel_distance(a, b) == pytest.approx(np.dot(kernel, [1, 1, -2]))


def test_warping_forgives_timing_and_not_place():
    assert metrics.warped_distance([[0], [1], [2]], [[0], [0], [1], [2]]) == 0
    assert metrics.warped_distance([[0, 0], [5, 0]], [[0, 1], [5, 3]]) == 2
