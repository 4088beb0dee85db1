"""The accelerator's code paths for collecting and planning, run on the CPU and compared with the host's."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from naive import Naive
from toys import LINE, UNIT, Line

from wmplan.agents.mpc import Mpc
from wmplan.agents.objective import Objective
from wmplan.core import hardware
from wmplan.envs.mujoco.task_env import TaskEnv, TaskVectorEnv
from wmplan.envs.tasks.pillars import Pillars
from wmplan.rollout.controller import Controller
from wmplan.rollout.device import DeviceDriver
from wmplan.rollout.host import HostDriver


@pytest.fixture(scope="module")
def drivers():
    env, agent = TaskEnv(Pillars(), "c"), Naive("pillars")
    return DeviceDriver(env, agent, 3, at_once=4), HostDriver(TaskVectorEnv(env, 4), Controller(agent), 3)


@pytest.mark.parametrize("budget", [1, 7, 50, np.inf])
def test_a_budget_cuts_episodes_as_on_the_host(drivers, budget):
    device, host = (sorted(d.play(None, [5, 6, 7], budget=budget), key=lambda e: e.index) for d in drivers)
    assert [(e.seed, e.length, e.env_steps) for e in device] == [
        (e.seed, e.length, e.env_steps) for e in host
    ]
    assert budget == np.inf or sum(e.env_steps for e in device) == budget
    for found, expected in zip(device, host, strict=True):
        jax.tree.map(
            lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4),
            (found.rows, found.actions, found.plans),
            (expected.rows, expected.actions, expected.plans),
        )


def test_more_episodes_than_slots_share_one_budget_and_one_quota(drivers):
    whole = list(drivers[0].play(None, range(12)))
    assert [e.index for e in whole] == list(range(12))
    assert all(e.rows.done[-1] for e in whole)
    first_group = sum(e.env_steps for e in whole[:4])
    assert (
        sum(e.env_steps for e in drivers[0].play(None, range(12), budget=first_group + 5)) == first_group + 5
    )
    assert len(list(drivers[0].play(None, range(12), quota=first_group + 1))) == 8


def test_plans_score_the_same_with_the_heads_outside_the_loop(monkeypatch):
    agent = Mpc(Line(wall=0.5, end=1.2), None, Objective(), LINE.actions)
    plans = jax.random.uniform(jax.random.key(0), (16, 5, 1), minval=-0.5)
    inside = agent.problem(UNIT, jnp.zeros(1)).score(plans, None)
    monkeypatch.setattr(hardware, "on_accelerator", lambda: True)
    np.testing.assert_allclose(agent.problem(UNIT, jnp.zeros(1)).score(plans, None), inside, rtol=1e-6)
