import jax
import numpy as np
from toys import LINE, episode_of

from wmplan.data.device_replay import DeviceReplay
from wmplan.data.replay import Replay, episode_rows


def test_it_holds_and_draws_what_the_hosts_replay_does():
    host, device, start = Replay(LINE, 700), DeviceReplay(LINE, 700), 0
    for length in 5, 600, 130, 900, 2:  # over one upload, around the ring, and over the whole of it
        rows, start = episode_rows(episode_of(start + np.arange(length), terminated=True)), start + length
        host.add(rows)
        device.add(rows)
        drawn = [replay.sample(np.random.default_rng(0), (3, 40), 9) for replay in (host, device)]
        assert all(isinstance(column, jax.Array) for column in drawn[1])
        np.testing.assert_equal(jax.device_get(drawn[1]), drawn[0])
        np.testing.assert_equal(device.rows(), host.rows())
