import runpy
from pathlib import Path

import jax
import numpy as np
import pytest

from wmplan.registry import BUILT_IN, find

BLIND = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "blind.py"))
QUICK = BLIND["Effort"](generations=3, candidates=16, episodes=8, validation=40, test=500)


def test_no_blind_controller_solves_slalom():
    results = BLIND["blind_test"]("slalom", QUICK)
    assert {"arc", "wall-following", "learnt"} <= results.keys()
    for name, result in results.items():
        assert 0 < result.test["mean"] <= 0.1, name  # at 0, it might be unable to reach the goal at all


def test_the_same_search_solves_pillars():
    for result in BLIND["blind_test"]("pillars", QUICK._replace(test=100)).values():
        assert result.test["mean"] >= 0.9


@pytest.mark.parametrize("name", [name for name in BUILT_IN["task"] if find("task", name).has_goal])
def test_a_blind_controller_sees_every_channel_but_those_of_the_obstacles(name):
    task = find("task", name)()

    @jax.jit
    def changes(key):
        sim = task.start(key)
        if name == "merge":  # its obstacles are the cars, which have joints
            moved = sim._replace(qpos=sim.qpos.at[3:].add(1), qvel=sim.qvel.at[3:].add(1))
        else:
            moved = sim._replace(mocap=sim.mocap.at[np.array(task.obstacles)].add(1))
        return task.observe(sim) != task.observe(moved)

    changed = np.asarray(changes(jax.random.key(0)))
    assert list(np.arange(len(changed))[BLIND["TASKS"][name][0]]) == list(np.flatnonzero(~changed))
