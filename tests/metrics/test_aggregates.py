import numpy as np
import pytest
from scipy import stats

from wmplan import metrics


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (3, 3), (5, 7)])
def test_iqm_is_the_trimmed_mean(shape):
    scores = np.random.default_rng(0).exponential(size=shape)
    assert metrics.iqm(scores) == pytest.approx(stats.trim_mean(scores.ravel(), 0.25))


def test_more_seeds_give_a_task_no_more_weight():
    scores = [[0] * 2, [1] * 10]
    assert metrics.iqm(scores) == pytest.approx(0.5)
    assert metrics.performance_profile(scores, [0.5])["mean"] == pytest.approx([0.5])


def test_the_interval_resamples_seeds_within_tasks():
    scores = np.random.default_rng(0).normal([[0], [10], [20]], 1, (3, 8))
    expected = stats.bootstrap(
        scores,
        lambda *tasks, axis: stats.trim_mean(np.concatenate(tasks, axis), 0.25, axis),
        method="percentile",
        random_state=1,
    ).confidence_interval
    found = metrics.iqm_interval(scores)
    assert [found["low"], found["high"]] == pytest.approx(expected, abs=0.03)
    assert found == metrics.iqm_interval(scores[:, ::-1])


@pytest.mark.parametrize("scores", [[[0.2], [0.9]], [[0.2, 0.5, 0.6], [0.9]], [[0.3, 0.3], [0.7, 0.7, 0.7]]])
def test_no_interval_where_the_spread_is_unknown(scores):
    found = metrics.iqm_interval(scores)
    assert (found["low"], found["high"]) == (None, None)


def test_the_profile_counts_runs_strictly_above():
    found = metrics.performance_profile([[0, 0.5], [0.5, 1]], [-1, 0, 0.5, 1])
    assert found["mean"].tolist() == [1, 0.75, 0.25, 0]
    assert (found["low"].tolist(), found["high"].tolist()) == ([1, 0.5, 0, 0], [1, 1, 0.5, 0])
    assert metrics.performance_profile([[0], [1, 0]], [0.5])["low"] is None


@pytest.mark.parametrize("scores", [[], [[]], [1, 2], [[1, np.nan]]])
def test_what_is_not_a_table_of_scores_is_refused(scores):
    with pytest.raises(ValueError, match="scores must"):
        metrics.iqm(scores)
