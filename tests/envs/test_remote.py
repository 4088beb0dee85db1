"""Envs in another interpreter, the suites that need one, and cost as safe RL defines it."""

import json
import sys
from contextlib import closing

import numpy as np
import psutil
import pytest

import wmplan
from wmplan import InputError, RunError
from wmplan.config.loading import load_env_config
from wmplan.core import machine
from wmplan.core.episode import Step
from wmplan.envs.registry import make_environment
from wmplan.envs.remote import suites
from wmplan.rollout.host import step_repeatedly

CHILD = {"python": sys.executable}


def play(name, steps=4, seeds=(5, 2**32 - 1, 5), **settings):
    """The spec, and every field as [step env ...]."""
    environment = make_environment(load_env_config({"id": name, "num_envs": len(seeds)} | settings))
    actions = np.random.default_rng(0).uniform(-1, 1, (steps, 1, environment.spec.actions.size))
    with closing(environment.make_envs()) as envs:
        rows = [[envs.reset(slot, seed) for slot, seed in enumerate(seeds)]]
        rows += [envs.step(range(len(seeds)), np.float32(a.repeat(len(seeds), 0))) for a in actions]
    fields = (np.array([[getattr(step, name) for step in row] for row in rows]) for name in Step._fields)
    return environment.spec, Step(*fields)


def children():
    return {child.pid for child in psutil.Process().children() if "wire.py" in " ".join(child.cmdline())}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("gym:Pendulum-v1", {"max_steps": 203, "steps": 203}),
        ("gym:InvertedPendulum-v5", {}),
        ("remote_toys:Walk", {"cost_key": "toll"}),
    ],
)
def test_another_interpreter_gives_the_same_episodes(name, settings):
    before = children()
    (spec, rows), (own_spec, own_rows) = play(name, **settings, **CHILD), play(name, **settings)
    assert spec == own_spec
    assert children() <= before
    np.testing.assert_equal(tuple(rows), tuple(own_rows))
    assert (rows.obs[:, 0] == rows.obs[:, 2]).all()
    assert (rows.obs[:, 0] != rows.obs[:, 1]).any()


@pytest.mark.parametrize(("max_steps", "taken"), [(0, [2, 3, 4]), (3, [2, 3, 3])])
def test_a_held_action_stops_at_the_end_of_its_episode(max_steps, taken):
    def hold(**settings):
        settings |= {"id": "remote_toys:Walk", "num_envs": 3, "cost_key": "toll", "max_steps": max_steps}
        with closing(make_environment(load_env_config(settings)).make_envs()) as envs:
            for slot in range(3):
                envs.reset(slot, slot)
            return step_repeatedly(envs, np.float32([[0, 1]] * 3), {0: 2, 1: 3, 2: 9})

    arrived = hold(**CHILD)
    assert [count for _, count in arrived.values()] == taken
    np.testing.assert_equal(arrived, hold())


def test_there_is_one_process_for_each_core(monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 2)
    before = children()
    environment = make_environment(load_env_config({"id": "remote_toys:Walk", "num_envs": 5} | CHILD))
    with closing(environment.make_envs()) as envs:
        for slot in range(5):
            envs.reset(slot, slot)
        steps = envs.step([4, 1, 2], np.eye(2)[[1, 0, 1]])
        assert [step.reward for step in steps] == [1, 0, 1]
        assert len(children() - before) == 2


@pytest.mark.parametrize(
    ("fault", "words"),
    [("raise", r"(?s)ZeroDivisionError.*remote_toys.py"), ("exit", "status 7"), ("hang", "env.timeout")],
)
def test_a_fault_in_the_child_is_named_and_leaves_no_process(fault, words):
    before = children()
    with pytest.raises(RunError, match=words):
        play("remote_toys:Walk", kwargs={"fault": fault}, timeout=4 if fault == "hang" else 60, **CHILD)
    assert children() <= before


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("gym:Nothing-v0", CHILD, "Cannot make the env 'gym:Nothing-v0'.*doesn't exist"),
        ("nowhere:Env", CHILD, "No module named 'nowhere'"),
        ("pillars", CHILD, "env.python applies to"),
        ("gym:Pendulum-v1", {"python": "no/python"}, "Cannot start env.python"),
        ("metaworld:door-open", {}, "wmplan install metaworld"),
        ("safety:SafetyPointGoal1-v0", {}, "wmplan install safety"),
        ("gym:gymnasium_robotics:FetchReach-v4", {}, "wmplan install robotics"),
        ("gym:gymnasium_robotics:HandReach-v3", {}, "wmplan install robotics"),
        ("gym:gymnasium_robotics:FrankaKitchen-v1", {}, "wmplan install robotics"),
    ],
)
def test_refusals(name, settings, words, monkeypatch, tmp_path):
    monkeypatch.setattr(suites, "folder", lambda suite: tmp_path / suite)
    with pytest.raises(InputError, match=words):
        play(name, **settings)


def test_cost_is_summed_over_a_repeated_action_and_counts_as_a_collision():
    for settings in {"cost_key": "toll"}, {"kwargs": {"six": True}}:
        environment = make_environment(load_env_config({"id": "remote_toys:Walk"} | settings))
        with closing(environment.make_envs()) as envs:
            envs.reset(0, 0)
            step, _ = step_repeatedly(envs, np.eye(2), {0: 3})[0]
        assert (step.safety_cost, step.cost) == (1 + 2 + 3, 1)
    assert np.isnan(play("remote_toys:Walk")[1].safety_cost).all()


@pytest.mark.trains
def test_a_run_in_another_interpreter_reports_cost_and_resumes_exactly(tmp_path):
    def run(folder, steps, **more):
        settings = {"env.id": "remote_toys:Walk", "env.kwargs.six": True, "env.action_repeat": 3} | more
        settings |= {"train.env_steps": steps, "train.random_steps": 40, "train.round_steps": 40}
        summary = wmplan.run("smoke", tmp_path / folder, overrides=settings, quiet=True)
        rows = (tmp_path / folder / "metrics.jsonl").read_text().splitlines()
        return summary["utility"]["cem"], json.loads(rows[-1])["loss"]

    run("resumed", 80, **{"env.python": sys.executable})
    utility, loss = run("resumed", 160, **{"env.python": sys.executable})
    assert utility["cost"]["mean"] == 10
    assert (utility, loss) == run("here", 160)


def installed(suite):
    is_there = (suites.folder(suite) / suites.COMPLETE).exists()
    return pytest.mark.skipif(not is_there, reason=f"needs `wmplan install {suite}`")


@installed("metaworld")
def test_metaworld_is_seeded_and_shows_its_goal():
    spec, rows = play("metaworld:door-open", steps=200)
    assert (spec.obs_size, spec.actions.size, spec.max_steps) == (39, 4, 200)
    assert spec.success_at == "last"
    assert rows.truncated.argmax(0).tolist() == [200] * 3
    goals = rows.obs[0, :, -3:]
    assert (rows.obs[:, 0] == rows.obs[:, 2]).all()
    assert goals.any()
    assert (goals[0] != goals[1]).any()


@installed("robotics")
def test_fetch_runs_and_is_judged_at_its_last_step():
    spec, rows = play("gym:gymnasium_robotics:FetchReach-v4")
    assert (spec.obs_size, spec.actions.size, spec.max_steps, spec.success_at) == (16, 4, 50, "last")
    assert (rows.success[1:] == 0).all()


@installed("safety")
def test_safety_gymnasium_is_seeded_and_reports_cost():
    spec, rows = play("safety:SafetyPointGoal1-v0")
    assert (spec.obs_size, spec.actions.size, spec.max_steps) == (60, 2, 1000)
    assert (rows.obs[:, 0] == rows.obs[:, 2]).all()
    assert (rows.obs[:, 0] != rows.obs[:, 1]).any()
    assert (rows.safety_cost[1:] == 0).all()
    assert (rows.cost[1:] == 0).all()
