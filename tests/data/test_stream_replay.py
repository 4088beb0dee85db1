import numpy as np
from toys import LINE

from wmplan.data.replay import zero_rows
from wmplan.data.stream_replay import StreamReplay

ENVS, WINDOW = 3, 4


def filled(steps, length=100):
    """An observation is 1000 x its env + its step, and its belief is the negative."""
    replay = StreamReplay(LINE, length, ENVS, np.zeros((ENVS, 1), np.float32))
    for step in range(steps):
        obs = 1000.0 * np.arange(ENVS)[None, :, None] + step
        replay.add(zero_rows(LINE, 1, ENVS)._replace(obs=obs, first=np.array([step % 7 == 0])), -obs)
    return replay


def drawn(replay, *shape):
    windows = replay.draw(np.random.default_rng(0), shape, WINDOW)
    return windows, windows.starts[..., 0], windows.rows.obs[..., 0]


def test_new_windows_come_first_and_once_and_then_all_are_equally_likely():
    replay = filled(12)
    assert drawn(replay, 2, 2)[2][..., 0].tolist() == [[1, 1001], [2001, 6]]
    assert drawn(replay, 2)[2][:, 0].tolist() == [1006, 2006]
    firsts, counts = np.unique(drawn(replay, 24_000)[2][:, 0], return_counts=True)
    assert firsts.tolist() == [1000 * env + step for env in range(ENVS) for step in range(1, 9)]
    assert counts.min() > 880
    assert counts.max() < 1120


def test_a_window_starts_from_the_belief_before_it_even_after_the_ring_has_wrapped():
    _, starts, obs = drawn(filled(53, length=10), 500)
    assert (np.diff(obs) == 1).all()
    assert (starts == 1 - obs[:, 0]).all()
    assert ((obs % 1000).min(), (obs % 1000).max()) == (44, 52)


def test_refreshing_replaces_the_beliefs_of_the_windows_rows_alone():
    replay = filled(6)
    replay.refresh(drawn(replay, 1)[0], np.float32([[[11]], [[12]], [[13]], [[14]]]))
    assert replay.beliefs()[:, 0, 0].tolist() == [0, 11, 12, 13, 14, -5]
    assert replay.beliefs()[:, 1, 0].tolist() == list(-1000 - np.arange(6))


def test_it_is_restored_into_a_larger_ring():
    replay, larger = filled(53, length=10), filled(0)
    larger.restore(replay.rows(), replay.beliefs(), replay.added, replay.served)
    for before, after in zip(drawn(replay, 50)[1:], drawn(larger, 50)[1:], strict=True):
        np.testing.assert_array_equal(before, after)
    assert replay.rows().obs[replay.rows().first, 0].tolist() == [43, 49, 1043, 1049, 2043, 2049]
