from contextlib import closing

import jax
import numpy as np
import pytest

import wmplan
from wmplan.agents.constant import Constant
from wmplan.agents.random import Random
from wmplan.envs.config import EnvConfig
from wmplan.envs.registry import make_environment
from wmplan.rollout.controller import Controller
from wmplan.rollout.device import DeviceDriver
from wmplan.rollout.host import HostDriver


def both_ways(environment, agent, repeat, seeds):
    """The same episodes in one compiled program, and stepped from Python."""
    compiled = DeviceDriver(environment.jax_env, agent, repeat).play(None, seeds)
    with closing(environment.make_envs()) as envs:
        stepped = HostDriver(envs, Controller(agent), repeat).play(None, seeds)
        return list(compiled), sorted(stepped, key=lambda episode: episode.index)


@pytest.mark.parametrize(
    "settings",
    [
        {"kwargs": {"noise": 0.2, "floor": 2}, "cost_key": "damage", "action_low": -0.9},
        {"success_key": "terminated", "clearance_key": "damage", "max_steps": 21},
    ],
)
def test_compiled_episodes_are_those_of_the_host(settings):
    environment = make_environment(EnvConfig("jax_toys:Track", **settings))
    compiled, stepped = both_ways(environment, Random(environment.spec.actions, 0.8), 2, range(24))
    for ours, theirs in zip(compiled, stepped, strict=True):
        assert ours.env_steps == theirs.env_steps
        for name, column in ours.rows._asdict().items():
            np.testing.assert_allclose(column, getattr(theirs.rows, name), atol=1e-5, err_msg=name)
    assert any(episode.rows.success[-1] == 1 for episode in compiled)
    assert any((episode.rows.cost == 1).any() for episode in compiled)
    assert any(episode.diverged for episode in compiled) == ("kwargs" in settings)
    assert max(episode.env_steps for episode in compiled) == settings.get("max_steps", 12)


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("jax_toys:Forgetful", wmplan.InputError, r"disagree on state\.metrics\['collision'\]"),
        ("jax_toys:Bare", wmplan.InputError, "lacks obs, reward, done"),
        ("jax_toys:Untraceable", wmplan.RunError, r"(?s)error in step.*if action\[0\] > 0"),
    ],
)
def test_a_faulty_env_is_refused_with_its_cause(name, error, message):
    with pytest.raises(error, match=message):
        make_environment(EnvConfig(name))


def test_make_env_gives_a_gymnasium_env_with_the_time_limit():
    env = wmplan.make_env("jax_toys:Track")
    first, _ = env.reset(seed=3)
    steps = [env.step(np.float32([0.0])) for _ in range(12)]
    assert env.observation_space.contains(first)
    assert steps[-1][0]["x"] == first["x"]
    assert [truncated for *_, truncated, _ in steps] == [False] * 11 + [True]


def test_playgrounds_cartpole_moves_as_dm_controls_does():
    pytest.importorskip("dm_control")
    environment = make_environment(EnvConfig("playground:CartpoleSwingup"))
    assert environment.spec.max_steps == 1000
    driver = DeviceDriver(environment.jax_env, Constant((0.3,)))
    assert "callback" not in str(driver.program.trace(None, driver.starts([5])).jaxpr)
    [episode] = driver.play(None, [5], budget=60)

    twin = wmplan.make_env("dmc:cartpole-swingup")
    twin.reset(seed=0)
    start = environment.jax_env.reset(jax.random.fold_in(jax.random.key(5), 0))[0].own.data
    twin.data.qpos[:] = start.qpos
    twin.data.qvel[:] = start.qvel
    steps = [twin.step(np.array([0.3])) for _ in range(60)]
    expected = [[*obs["position"], *obs["velocity"]] for obs, *_ in steps]
    np.testing.assert_allclose(episode.rows.obs[1:], expected, atol=0.03)  # the integrators differ
    np.testing.assert_allclose(episode.rows.reward[1:], [step[1] for step in steps], atol=0.003)


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [
        ("CartpoleSwingUp", {}, "CartpoleSwingup"),
        ("CheetahRun", {"action_repeat": 2}, "Use env.action_repeat"),
    ],
)
def test_playground_refuses_what_it_would_ignore(name, kwargs, message):
    with pytest.raises(wmplan.InputError, match=message):
        make_environment(EnvConfig(f"playground:{name}", kwargs=kwargs))
