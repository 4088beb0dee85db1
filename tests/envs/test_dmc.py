import sys

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from toys import UNIT, Constant

import wmplan
from wmplan.config.loading import load_env_config
from wmplan.envs.registry import make_environment
from wmplan.rollout.controller import Controller
from wmplan.rollout.host import HostDriver


def envs_of(task):
    return make_environment(load_env_config({"id": f"dmc:{task}", "num_envs": 2})).make_envs()


def test_an_episode_is_dm_controls_own_and_counts_its_steps():
    driver = HostDriver(envs_of("cartpole-balance"), Controller(Constant(0.05)), repeat=2)
    first, other, again = sorted(driver.play(UNIT, [7, 8, 7]), key=lambda episode: episode.index)
    assert (first.env_steps, first.length) == (1000, 500)
    assert first.rows.truncated[-1]
    assert not first.rows.terminated.any()
    np.testing.assert_array_equal(first.rows.obs, again.rows.obs)
    assert not np.array_equal(first.rows.obs[0], other.rows.obs[0])

    from dm_control import suite

    env = suite.load("cartpole", "balance", task_kwargs={"random": 7})
    env.reset()
    total = sum(env.step([np.float32(0.05)]).reward for _ in range(1000))
    assert first.rows.reward.sum() == pytest.approx(total)
    assert total > 10


def test_a_diverged_simulation_costs_one_episode():
    envs = envs_of("ball_in_cup-catch")
    envs.reset(0, 0)
    envs.envs[0].data.qvel[:] = 1e12
    assert envs.step([0], np.zeros((1, 2)))[0].diverged
    envs.reset(0, 1)
    assert not envs.step([0], np.zeros((1, 2)))[0].done


def test_a_misspelt_task_and_a_missing_extra_are_named(monkeypatch):
    with pytest.raises(wmplan.InputError, match="Did you mean 'walker-walk'"):
        wmplan.make_env("dmc:walker_walk")
    monkeypatch.setitem(sys.modules, "dm_control", None)
    with pytest.raises(wmplan.InputError, match=r"pip install 'wmplan\[dmc\]'"):
        envs_of("walker-walk")


def test_max_steps_replaces_dm_controls_limit():
    table = {"id": "dmc:cartpole-balance", "max_steps": 50, "kwargs": {"time_limit": 0.2}}  # 20 steps
    envs = make_environment(load_env_config(table)).make_envs()
    envs.reset(0, 0)
    assert [envs.step([0], np.zeros((1, 1)))[0].truncated for _ in range(50)] == [False] * 49 + [True]


@pytest.mark.filterwarnings("ignore:.*WARN")
def test_a_task_is_a_valid_gymnasium_env_with_dm_controls_numbers():
    env = wmplan.make_env("dmc:walker-walk")
    check_env(env)

    from dm_control import suite

    expected = suite.load("walker", "walk", task_kwargs={"random": 3}).reset().observation
    np.testing.assert_equal(env.reset(seed=3)[0], {key: np.float32(x) for key, x in expected.items()})
