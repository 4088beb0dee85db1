import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import LINE, episode_of, moments_of

from wmplan.core.episode import Episode
from wmplan.core.errors import InputError
from wmplan.core.seeds import Stream, episode_seeds
from wmplan.data.replay import Replay, episode_rows


@given(st.lists(st.integers(1, 12), min_size=1, max_size=10), st.integers(2, 30))
def test_no_window_joins_two_episodes_without_a_mark(lengths, capacity):
    replay, everything = Replay(LINE, capacity), []
    for index, length in enumerate(lengths):
        obs = 100 * index + np.arange(length + 1)
        replay.add(episode_rows(episode_of(obs)))
        everything += obs.tolist()
    assert replay.rows().obs[:, 0].tolist() == everything[-capacity:]
    batch = replay.sample(np.random.default_rng(0), (400,), 6)
    follows = np.diff(batch.obs[..., 0]) == 1
    assert (follows != batch.first[:, 1:]).all()
    assert set(batch.obs.ravel()) == set(everything[-capacity:])


def test_elite_windows_start_in_the_best_tenth_of_the_episodes_held_now():
    replays = {share: Replay(LINE, 100, share) for share in (0.5, 1.0)}

    def add(value):
        rows = episode_rows(episode_of([value] * 5))
        for replay in replays.values():
            replay.add(rows._replace(reward=np.full(5, value)))

    def starts(share):
        return replays[share].sample(np.random.default_rng(0), (4000,), 2).obs[:, 0, 0]

    for value in np.random.default_rng(0).permutation(20):
        add(value)
    assert set(starts(1.0)) == {18, 19}
    assert np.mean(starts(0.5) >= 18) == pytest.approx(0.5 + 0.5 * 0.1, abs=0.03)
    add(30)
    add(31)
    assert set(starts(1.0)) == {30, 31}


@pytest.mark.parametrize(("terminated", "elite"), [(False, 2), (True, 1)])
def test_a_short_episode_is_ranked_by_its_rate_of_reward_unless_it_terminated(terminated, elite):
    replay = Replay(LINE, 100, 1.0)
    for value, length, ends in (1, 20, False), (2, 5, terminated):
        rows = episode_rows(episode_of([value] * length, terminated=ends))
        replay.add(rows._replace(reward=np.full(length, value)))
    assert set(replay.sample(np.random.default_rng(0), (200,), 2).obs[:, 0, 0]) == {elite}


def test_an_episode_needs_one_more_observation_than_actions():
    good = episode_of([0, 1, 2])
    with pytest.raises(InputError, match="Episode 4 has 3 observations for 3 actions"):
        Episode(4, 0, good.rows, np.zeros((4, 1)), 3)


@given(st.lists(st.lists(st.integers(-1000, 1000), min_size=2, max_size=8), min_size=1, max_size=5))
def test_running_moments_match_those_of_all_the_data(series):
    moments = moments_of(*map(episode_of, series))
    assert moments.obs.std[0] == pytest.approx(np.concatenate(series).std())
    assert moments.change.mean[0] == pytest.approx(
        np.abs(np.concatenate([np.diff(s) for s in series])).mean()
    )


def test_a_constant_channel_gets_a_scale_of_one():
    moments = moments_of(episode_of([[0.1, 0], [0.1, 4]]), episode_of([[0.1, 0], [0.1, 4]]))
    assert moments.varies.tolist() == [False, True]
    assert moments.scales().obs_std.tolist() == [1, 2]


def test_runs_and_streams_share_no_episode_seed():
    seeds = [seed for run in (0, 1, 2) for stream in Stream for seed in episode_seeds(run, stream, 5000)]
    assert len(set(seeds)) == len(seeds)
    assert max(episode_seeds(2**32 - 1, Stream.TEST, 10)) < 2**32
