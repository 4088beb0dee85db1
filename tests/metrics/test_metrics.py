import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wmplan import metrics


def test_crps_is_the_fair_one():
    assert metrics.crps(1.5, [0, 1, 2, 4]) == pytest.approx(1 / 6)
    assert metrics.crps([1, 1], [[0, 2, 4], [1, 1, 1]]) == pytest.approx([1 / 3, 0])


@pytest.mark.parametrize(("truth", "members"), [(1, [1]), (np.nan, [1, 2]), ([1, 2], [1, 2]), ([], [])])
def test_crps_refuses_what_it_cannot_score(truth, members):
    with pytest.raises(ValueError, match=r"members|truth"):
        metrics.crps(truth, members)


@given(st.floats(-9, 9), st.lists(st.floats(-9, 9), min_size=2, max_size=9))
def test_crps_matches_its_definition(truth, members):
    x = np.array(members)
    m = len(members)
    expected = np.abs(x - truth).mean() - np.abs(x[:, None] - x).sum() / (2 * m * (m - 1))
    assert metrics.crps(truth, members) == pytest.approx(expected, abs=1e-9)


def test_mase():
    scale = np.abs(np.diff([1, 2, 4, 7])).mean()
    found = metrics.mase([[8, 5], [10, 5]], [[7, 6], [7, 6]], [scale, 0])
    assert found[0] == 1
    assert np.isnan(found[1])


@pytest.mark.parametrize(
    ("errors", "expected"), [([0.1, 0.3, 0.2], 1), ([0.3], 0), ([0.1, 0.25], 2), ([np.nan], 0)]
)
def test_tolerance_horizon(errors, expected):
    assert metrics.tolerance_horizon(errors, 0.25) == expected


def test_no_collision_in_100_is_not_certainty():
    assert metrics.wilson(np.zeros(100)) == pytest.approx({"mean": 0, "low": 0, "high": 0.037}, abs=1e-4)


def test_one_value_has_no_interval():
    assert metrics.mean_interval([3]) == {"mean": 3, "low": None, "high": None}


def test_brier_and_reliability():
    chances, happened = [0, 0, 0.9, 0.9], [0, 0, 1, 0]
    assert metrics.brier(chances, happened) == pytest.approx((0.01 + 0.81) / 4)
    bins = metrics.reliability(chances, happened)
    assert [(b["count"], b["predicted"], b["observed"]["mean"]) for b in bins] == [(2, 0, 0), (2, 0.9, 0.5)]
