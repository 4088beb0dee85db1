"""On an accelerator, MJX plays whole compiled episodes, and C MuJoCo everything that Python steps."""

from contextlib import closing

import numpy as np
import pytest

import wmplan
from wmplan.config.loading import load_env_config
from wmplan.envs.mujoco import task_env
from wmplan.envs.registry import make_environment
from wmplan.experiment.assessment.config import assessment_config


class MjxWasStepped(Exception):
    pass


class UnsteppableMjx:
    def __init__(self, model, substeps):
        pass

    def advance(self, sim, ctrl):
        raise MjxWasStepped


@pytest.fixture(autouse=True)
def accelerator(monkeypatch):
    monkeypatch.setattr("wmplan.core.hardware.on_accelerator", lambda: True)
    monkeypatch.setattr(task_env, "MjxPhysics", UnsteppableMjx)


def first_step(environment):
    with closing(environment.make_envs()) as envs:
        start = envs.reset(0, 0)
        [step] = envs.step([0], np.ones((1, 2)))
    return step.obs - start.obs


def test_whole_episodes_use_mjx_and_single_steps_do_not():
    environment = make_environment(load_env_config({"id": "pillars"}))
    assert (environment.task_env.backend, environment.on_device) == ("mjx", True)
    assert first_step(environment).any()


def test_mjx_that_was_asked_for_is_used_for_single_steps_too():
    with pytest.raises(wmplan.RunError, match="MjxWasStepped"):
        first_step(make_environment(load_env_config({"id": "pillars", "backend": "mjx"})))


def test_an_assessment_uses_no_mjx():
    _, environment = assessment_config("mine:Model", "pillars", None, ())
    assert (environment.task_env.backend, environment.on_device) == ("c", False)


def test_pixels_use_no_mjx(opengl):
    environment = make_environment(load_env_config({"id": "pillars", "pixels": True}))
    assert environment.task_env.backend == "c"


def test_make_env_uses_no_mjx():
    env = wmplan.make_env("pillars", backend="auto")
    start, _ = env.reset(seed=0)
    assert (env.step(np.ones(2))[0] != start).any()
