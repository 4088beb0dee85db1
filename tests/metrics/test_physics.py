import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wmplan import metrics


@pytest.mark.parametrize(
    ("possible", "impossible", "pairwise", "auroc"),
    [
        ([1, 1], [1, 1], 0.5, 0.5),
        ([1, 2, 3], [1, 2, 3], 0.5, 0.5),
        ([1, 2], [2, 3], 1, 0.875),
        ([1, 10, 100], [2, 11, 101], 1, 2 / 3),
        (np.uint8([0, 0]), np.uint8([1, 1]), 1, 1),
        (np.uint8([1, 1]), np.uint8([0, 0]), 0, 0),
        (np.zeros(400, np.float16), np.ones(400, np.float16), 1, 1),
    ],
)
def test_known_scores(possible, impossible, pairwise, auroc):
    scores = metrics.voe_scores(possible, impossible)
    assert (scores["pairwise_acc"], scores["abs_auroc"]) == pytest.approx((pairwise, auroc))
    assert scores["mean_margin"] == pytest.approx(np.mean(np.float64(impossible) - possible))


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=12))
def test_auroc_is_the_mean_over_all_pairs(pairs):
    possible, impossible = np.transpose(pairs)
    expected = (np.sign(impossible[:, None] - possible).mean() + 1) / 2
    assert metrics.voe_scores(possible, impossible)["abs_auroc"] == pytest.approx(expected)


@pytest.mark.parametrize("arrays", [([np.nan, 1], [1, 2]), ([], []), ([1], [2, 0, 3]), ([[1]], [[2]])])
def test_bad_surprises_are_refused(arrays):
    with pytest.raises(ValueError, match="possible"):
        metrics.voe_scores(*arrays)


def test_intervals_count_scenes_and_not_pairs():
    def width(scenes):
        interval = metrics.voe_intervals(np.zeros(100), np.repeat([1, 1, 1, -1], 25), scenes)["pairwise_acc"]
        return interval["high"] - interval["low"]

    assert width(np.repeat(np.arange(10), 10)) > 2 * width(np.arange(100))
    assert metrics.voe_intervals([0] * 20, [1] * 20)["pairwise_acc"]["low"] < 0.85


@pytest.mark.parametrize(
    ("attempt", "score"), [(1, 1), (2, 0.8498), (10, 0.5011), (100, 0.0022), (101, 0), (np.inf, 0)]
)
def test_auccess(attempt, score):
    assert metrics.auccess([attempt]) == pytest.approx(score, abs=1e-4)


@pytest.mark.parametrize("attempts", [[], [0], [1.5], [np.nan]])
def test_auccess_counts_attempts_from_one(attempts):
    with pytest.raises(ValueError, match="first_solved"):
        metrics.auccess(attempts)
