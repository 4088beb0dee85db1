"""MJX against C MuJoCo, and C MuJoCo as an accelerator calls it."""

import re
from functools import cache

import jax
import numpy as np
import pytest
from naive import Naive

from wmplan.core import hardware
from wmplan.envs.mujoco import physics
from wmplan.envs.mujoco.task_env import TaskEnv
from wmplan.registry import BUILT_IN, find

EPISODES = 64


@cache
def task_env(task, backend):
    return TaskEnv(find("task", task)(), backend)


def starts(env, count=EPISODES):
    return jax.vmap(env.compiled_reset)(np.arange(count, dtype=np.uint32))


def outcomes(steps):
    """For each episode, the step of its first success and of its first collision; NaN for none."""
    rows = jax.tree.map(lambda *x: np.stack(x), *steps)
    live = np.cumsum(rows.done, 0) - rows.done == 0
    events = (np.array([rows.success, rows.cost]) == 1) & live
    return np.where(events.any(1), events.argmax(1), np.nan)


@pytest.mark.parametrize("task", BUILT_IN["task"])
def test_the_same_actions_give_the_same_successes_and_collisions(task):
    c = task_env(task, "c")
    mjx = task_env(task, "mjx")
    rng = np.random.default_rng(0)
    act = jax.jit(jax.vmap(lambda obs: Naive(task).act(None, (), obs, None)[1][0]))
    states, step = starts(c)
    others = states
    by_c = []
    by_mjx = []
    # From a controller that heads for the goal to one that is mostly random, so that every outcome occurs.
    noise_scale = np.linspace(0, 2, EPISODES)[:, None]
    for t in range(c.spec.max_steps):
        if t % 8 == 0:
            noise = noise_scale * rng.normal(size=(EPISODES, c.spec.actions.size))
        actions = np.float32(np.clip((act(step.obs) if c.task.has_goal else 0) + noise, -1, 1))
        (_, from_same), (others, other) = (mjx.compiled_steps(x, actions) for x in (states, others))
        states, step = jax.device_get(c.compiled_steps(states, actions))
        np.testing.assert_allclose(from_same.obs, step.obs, atol=5e-3)
        np.testing.assert_allclose(from_same.reward, step.reward, atol=1e-3)
        by_c.append(step)
        by_mjx.append(other)
    expected, found = outcomes(by_c), outcomes(by_mjx)
    np.testing.assert_allclose(found, expected, atol=1)  # the same episodes, and within one env step
    assert all(len(np.unique(steps)) > 3 for steps in (expected if c.task.has_goal else expected[1:]))

    kicked = states._replace(
        sim=states.sim._replace(
            qvel=np.where(np.arange(EPISODES)[:, None] == 3, np.float32(1e12), states.sim.qvel)
        )
    )
    for env in c, mjx:
        assert np.flatnonzero(env.compiled_steps(kicked, actions)[1].diverged).tolist() == [3]
        assert not env.compiled_steps(states, actions)[1].diverged.any()


def test_mjx_multiplies_in_float32_on_a_gpu():
    env = task_env("pillars", "mjx")
    exported = jax.export.export(env.compiled_steps, platforms=["cuda"])
    text = exported(starts(env)[0], np.zeros((EPISODES, 2), np.float32)).mlir_module()
    products = re.findall(r"stablehlo\.dot_general.*", text)
    assert products
    assert all("precision = [HIGHEST, HIGHEST]" in product for product in products)


def test_c_physics_gives_the_same_bits_without_the_cpus_callback(monkeypatch):
    on_cpu = task_env("pillars", "c")
    actions = np.ones((EPISODES, 2), np.float32)
    states = starts(on_cpu)[0]
    expected = on_cpu.compiled_steps(states, actions)
    monkeypatch.setattr(hardware, "on_accelerator", lambda: True)
    monkeypatch.setattr(physics, "buffer_callback", None)
    found = TaskEnv(on_cpu.task, "c").compiled_steps(states, actions)
    jax.tree.map(np.testing.assert_array_equal, found, expected)
