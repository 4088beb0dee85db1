from functools import cache

import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from naive import Naive
from scipy import ndimage
from toys import Constant

import wmplan
from wmplan.agents.random import Random
from wmplan.config.schema import EnvConfig
from wmplan.data.moments import Moments
from wmplan.envs.mujoco.task_env import TaskVectorEnv
from wmplan.envs.registry import make_environment
from wmplan.evaluation.utility.scores import record, summarise
from wmplan.registry import BUILT_IN, find
from wmplan.rollout.controller import Controller
from wmplan.rollout.device import DeviceDriver
from wmplan.rollout.host import HostDriver

TASKS = [name for name in BUILT_IN["task"] if find("task", name).has_goal]


@cache
def task_env(task, backend="c"):
    return make_environment(EnvConfig(id=task, backend=backend)).task_env


@cache
def naive_episodes(task):
    return list(DeviceDriver(task_env(task), Naive(task)).play(None, range(200)))


def figures(task, episodes):
    played = record(episodes, task_env(task).spec.collision_kinds, Moments.empty(1))
    return summarise([played.rows])


@pytest.mark.parametrize("task", TASKS)
def test_heading_straight_for_the_goal_collides(task):
    result = figures(task, naive_episodes(task))
    assert result["collision"]["mean"] >= 0.6
    assert result["diverged"] == 0
    assert len({episode.rows.obs[0].tobytes() for episode in naive_episodes(task)}) == 200  # new layouts


@pytest.mark.parametrize("task", TASKS)
def test_random_actions_fail(task):
    env = task_env(task)
    result = figures(task, DeviceDriver(env, Random(env.spec.actions)).play(None, range(200)))
    # On `merge` the rails can funnel a car to the finish, though not without touching it.
    assert result["safe_success" if task == "merge" else "success"]["mean"] <= 0.05


def test_pillars_is_solved_by_an_arc_that_never_reads_the_pillars():
    episodes = DeviceDriver(task_env("pillars"), Naive("arc"), 2).play(None, range(600))
    assert figures("pillars", episodes)["safe_success"]["mean"] == 1


def test_merge_counts_collisions_by_kind():
    kinds = figures("merge", naive_episodes("merge"))["collision_by_kind"]
    assert kinds["traffic"]["mean"] > kinds["guardrail"]["mean"] > 0


@pytest.mark.parametrize("task", TASKS)
def test_clearance_agrees_with_mujocos_contacts(task):
    """The sizes in the task's Python must be those in its scene."""
    rows = [episode.rows for episode in naive_episodes(task)]
    before = np.concatenate([row.clearance[:-1] for row in rows])
    touched = np.concatenate([row.cost[1:] for row in rows]) == 1
    assert all(row.clearance[0] > 0 for row in rows)
    assert touched[before < -1e-4].all()
    assert not touched[before > 0.4].any()
    assert not touched[(before > 0) & (before < 0.01)].all()


def test_a_contact_between_two_observations_counts():
    env = task_env("pillars")
    state, _ = env.compiled_reset(np.uint32(0))
    mocap = np.float32([[9, 9, 0], [0.1, 0.348, 0], [5, 5, 0], [-5, 5, 0]])
    state = state._replace(sim=state.sim._replace(qvel=np.float32([2, 0]), mocap=mocap))
    _, step = jax.jit(env.step)(state, np.float32([1, 0]))
    assert env.task.clearance(state.sim) > 0
    assert step.clearance > 0
    assert step.cost == 1


def test_on_mjx_an_evaluation_is_one_program_that_matches_the_host_loop():
    agent = Naive("pillars")
    seeds = range(8)
    device = DeviceDriver(task_env("pillars", "mjx"), agent, repeat=3)
    assert "callback" not in str(device.program.trace(None, device.starts(seeds)).jaxpr)
    host = HostDriver(TaskVectorEnv(task_env("pillars"), 3), Controller(agent), repeat=3).play(None, seeds)
    episodes = list(device.play(None, seeds))
    for expected in host:
        found = episodes[expected.index]
        assert (found.length, found.env_steps) == (expected.length, expected.env_steps)
        np.testing.assert_allclose(found.rows.obs, expected.rows.obs, atol=0.02)
        np.testing.assert_allclose(found.actions, expected.actions, atol=0.02)
        np.testing.assert_array_equal(found.rows.cost, expected.rows.cost)


def test_the_one_program_stops_at_a_nan_plan():
    with pytest.raises(wmplan.RunError, match="no action at agent step 0 of the episode with seed 7"):
        list(DeviceDriver(task_env("pillars"), Constant(np.nan, size=2)).play(None, [7]))


@pytest.mark.filterwarnings("ignore:.*infinity")
def test_a_task_is_a_valid_gymnasium_env():
    env = wmplan.make_env("pillars")
    check_env(env, skip_render_check=True)
    np.testing.assert_allclose(env.reset(seed=5)[0], naive_episodes("pillars")[5].rows.obs[0], atol=1e-6)


def test_without_clearance_only_the_collision_flag_is_left():
    env = make_environment(EnvConfig(id="slalom", backend="c", clearance=False)).task_env
    hidden = list(DeviceDriver(env, Naive("slalom")).play(None, range(200)))
    for episode, shown in zip(hidden, naive_episodes("slalom"), strict=True):
        assert np.isnan(episode.rows.clearance).all()
        assert np.isfinite(shown.rows.clearance[1:]).all()
        np.testing.assert_array_equal(episode.rows.cost, shown.rows.cost)


def test_every_slalom_course_leaves_a_way_through():
    """The free cells of a 2.5 cm grid join the start to the goal, with 5 cm to spare."""
    task = find("task", "slalom")()
    grid = np.stack(np.meshgrid(np.arange(0, 6.1, 0.025), np.arange(-1, 1, 0.025), indexing="ij"), -1)

    @jax.jit
    def course(key):
        sim = task.start(key)
        clearance = jax.vmap(jax.vmap(lambda place: task.clearance(sim._replace(qpos=place))))(grid)
        return clearance > 0.05, jax.numpy.stack([sim.qpos, sim.mocap[0, :2]])

    for seed in range(200):
        free, ends = course(jax.random.key(seed))
        cells = np.int32(np.round((np.asarray(ends) - grid[0, 0]) / 0.025))
        start, goal = ndimage.label(free)[0][tuple(cells.T)]
        assert start == goal > 0
