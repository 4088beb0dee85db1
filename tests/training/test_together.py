import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from wmplan.training.together import Barrier

SHARDED = """
import jax, numpy as np
from toys import LINE, UNIT, episode_of
from wmplan.data.replay import Replay, episode_rows
from wmplan.models.baselines.ensemble import Ensemble
from wmplan.training.learner import Learner
from wmplan.training.together import SeedBatch

learner, replay = Learner(Ensemble(LINE, 2, 8, 1), None, 0.01, 5), Replay(LINE, 50)
replay.add(episode_rows(episode_of(np.sin(np.arange(40)))))
keys = list(jax.random.split(jax.random.key(0), 6))
draws = [replay.sample(np.random.default_rng(seed), (3, 4), 5) for seed in range(6)]
calls = [(learner.init(key), UNIT.scales, draw, key) for key, draw in zip(keys, draws)]
batch = SeedBatch(learner.update, 6)
for leaf in jax.tree.leaves(batch.program(*batch.spread(calls))):
    assert [shard.data.shape[0] for shard in leaf.addressable_shards] == [2, 2, 2]
together = batch(calls)
for call, result in zip(calls, together, strict=True):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), learner.update(*call), result)
assert len({float(terms["observation"][-1]) for _, terms, _ in together}) == 6
"""


def test_six_seeds_shard_over_three_of_four_devices_and_learn_as_they_would_alone():
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    ended = subprocess.run([sys.executable, "-c", SHARDED], env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr


def each(program, calls):
    return [program(*call) for call in calls]


def tenfold(x):
    return 10 * x


def test_a_seed_that_is_behind_catches_up_before_the_next_program_runs():
    ran = []
    barrier = Barrier(2, lambda program, _: lambda calls: ran.append(program) or each(program, calls))

    def seed(index, updates):
        with barrier.join(index) as share:
            return [*map(share(tenfold), range(updates)), share(str)(index)]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(seed, [0, 1], [1, 3])) == [[0, "0"], [0, 10, 20, "1"]]
    assert ran == [tenfold, tenfold, tenfold, str]


def test_seeds_that_end_early_or_fail_do_not_hold_up_the_rest():
    sizes = []
    barrier = Barrier(3, lambda program, _: lambda calls: sizes.append(len(calls)) or each(program, calls))

    def seed(index, calls):
        with barrier.join(index) as share:
            update = share(tenfold)
            return [update(index + i) for i in range(calls)] or 1 / 0

    with ThreadPoolExecutor(3) as pool:
        ends = [pool.submit(seed, index, calls) for index, calls in enumerate((3, 0, 1))]
    assert (ends[0].result(), ends[2].result(), sizes) == ([0, 10, 20], [20], [3, 3, 3])
    with pytest.raises(ZeroDivisionError):
        ends[1].result()
