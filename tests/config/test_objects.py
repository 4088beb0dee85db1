"""The Python API takes objects wherever a config takes `module:object`."""

import numpy as np
import pytest
from toys import Counter, Slider

import wmplan
from wmplan.config.loading import load_config
from wmplan.core.objects import accepting_objects, import_object
from wmplan.envs.registry import make_environment
from wmplan.envs.tasks.pillars import Pillars
from wmplan.planners.cem import Cem


def test_an_importable_object_is_stored_by_its_name():
    config = load_config(
        "smoke", {"env.id": Slider, "agent": {"planner": Cem}, "planners": {Cem: {"iterations": 2}}}
    )
    assert (config.env.id, config.agent.planner) == ("toys:Slider", "wmplan.planners.cem:Cem")
    assert config.planners[config.agent.planner] == {"iterations": 2}


def test_two_objects_of_one_name_are_kept_apart():
    first, second = (lambda: 1), (lambda: 2)
    with accepting_objects():
        video = load_config("smoke", {"video.perceptual": first, "video.features": second}).axes["video"]
        assert (import_object(video["perceptual"]), import_object(video["features"])) == (first, second)


def test_each_slot_gets_its_own_copy_of_an_env_instance():
    with accepting_objects():
        envs = make_environment(load_config("smoke", {"env.id": Counter(length=9)}).env).make_envs()
    for slot in 0, 1:
        envs.reset(slot, 0)
    assert [envs.step([slot], np.zeros((1, 1)))[0].obs[0] for slot in (0, 0, 1)] == [1, 2, 1]


def test_make_env_takes_a_task_or_a_function():
    assert wmplan.make_env(Pillars()).observation_space.shape == (10,)
    assert wmplan.make_env(lambda: Counter(length=9)).length == 9


def test_a_run_made_from_a_local_object_says_so_when_opened_without_it(slider_run, slider_toml, tmp_path):
    class Local(Cem):
        pass

    compared = wmplan.compare(slider_run, [Local, "random"], 2, quiet=True)["utility"]
    assert compared["object:Local"]["return"]["mean"] > compared["random"]["return"]["mean"]

    given, run = {"agent.planner": Local}, tmp_path / "local"
    short = {"train.env_steps": 24, "eval": {"episodes": 1, "validation_episodes": 1, "pairs": 2}}
    wmplan.run(slider_toml, run, overrides=given | short, quiet=True)
    with pytest.raises(
        wmplan.InputError, match="made from the Python object Local, which cannot be imported"
    ):
        wmplan.load(run)
    assert wmplan.load(run, given).config.agent.planner == "object:Local"
    with pytest.raises(wmplan.InputError, match="starts other processes"):
        wmplan.sweep(slider_toml, tmp_path / "sweep", overrides=given)
