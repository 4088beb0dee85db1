from contextlib import closing
from typing import ClassVar

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from toys import UNIT, Constant, Counter, moments_of

import wmplan
from wmplan.config.loading import load_env_config
from wmplan.data.replay import Replay, episode_rows, row_bytes
from wmplan.envs.registry import make_environment
from wmplan.rollout.controller import Controller
from wmplan.rollout.host import HostDriver


def environment_of(task, **settings):
    return make_environment(load_env_config({"id": task, "pixels": True, "num_envs": 2} | settings))


class Fading(Counter):
    """Observes a grey image that gets 10 darker each step."""

    observation_space = spaces.Box(0, 255, (20, 30, 1), np.uint8)

    def observe(self):
        return np.full((20, 30, 1), 200 - 10 * self.t, np.uint8)


class Drawn(Fading):
    """Draws that image, and observes something that no state run could use."""

    observation_space = spaces.Text(5)
    metadata: ClassVar = {"render_modes": ["rgb_array"]}

    def observe(self):
        return "text"

    def render(self):
        return super().observe().repeat(3, -1) if self.render_mode == "rgb_array" else None


@pytest.mark.parametrize("env", [Fading, Drawn])
def test_an_envs_own_images_reach_replay_as_bytes(env, monkeypatch):
    monkeypatch.setattr("toys.Imaged", env, raising=False)
    environment = environment_of("toys:Imaged", image_size=16)
    (episode,) = HostDriver(environment.make_envs(), Controller(Constant()), repeat=2).play(UNIT, [0])
    replay = Replay(environment.spec, 10)
    replay.add(episode_rows(episode))
    stored = replay.rows().obs
    assert stored.dtype == np.uint8
    assert (stored == np.array([[200], [180], [170]])).all()
    assert row_bytes(environment.spec) < 16 * 16 * 3 + 30
    assert (moments_of(episode).change.mean == 15).all()  # no uint8 wrap-around


def test_the_goal_is_drawn_where_the_state_says(opengl):
    with closing(wmplan.make_env("pillars", pixels=True)) as env:
        image = env.reset(seed=3)[0].astype(int)
    goal = wmplan.make_env("pillars").reset(seed=3)[0][2:4]
    row, column = np.argwhere(image[..., 1] > image[..., 2] + 30).mean(0)
    np.testing.assert_allclose(np.array([column - 31.5, 31.5 - row]) * 7.6 / 64, goal, atol=0.12)


@pytest.mark.parametrize(("task", "actions"), [("dmc:reacher-easy", 2), ("gym:InvertedPendulum-v5", 1)])
def test_each_slot_is_rendered_and_closing_another_env_blanks_none(task, actions, opengl):
    environment = environment_of(task, image_size=48)
    with closing(environment.make_envs()) as envs:
        other = environment.make_envs()
        start = envs.reset(0, 1).obs
        np.testing.assert_array_equal(envs.reset(1, 1).obs, start)
        for _ in range(5):
            envs.step([1], np.ones((1, actions)))
        other.close()
        np.testing.assert_array_equal(envs.frame(0), start)
        assert start.std() > 5
        assert not np.array_equal(envs.frame(1), start)
    if task.startswith("dmc:"):
        with closing(wmplan.make_env(task, pixels=True, image_size=48)) as env:
            np.testing.assert_array_equal(environment.spec.flatten(env.reset(seed=1)[0]), start)


@pytest.mark.parametrize(
    ("task", "settings", "cause"),
    [
        ("toys:Counter", {}, "rgb_array"),
        ("dmc:walker-walk", {"camera": "sid"}, "Did you mean 'side'"),
        ("toys:Counter", {"image_size": 50}, "multiple of 16"),
        ("toys:Counter", {"image_size": 32, "pixels": False}, "env.pixels=true"),
    ],
)
def test_what_cannot_be_drawn_is_refused(task, settings, cause):
    with pytest.raises(wmplan.InputError, match=cause):
        environment_of(task, **settings)


def test_missing_opengl_is_named_with_its_packages(monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    monkeypatch.delattr("mujoco.GLContext")  # as MuJoCo leaves it under that setting
    with pytest.raises(wmplan.InputError, match="apt-get install libegl1"):
        environment_of("dmc:cartpole-swingup")


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize("task", ["pillars", "dmc:cartpole-balance"])
def test_render_gives_the_image_that_a_pixel_agent_sees(task, opengl):
    with (
        wmplan.make_env(task, image_size=32) as states,
        wmplan.make_env(task, pixels=True, image_size=32, render_mode="rgb_array") as pixels,
    ):
        check_env(pixels)
        states.reset(seed=3)
        image = pixels.reset(seed=3)[0]
        assert image.shape == (32, 32, 3)
        assert image.std() > 5
        np.testing.assert_array_equal(states.render(), image)
        np.testing.assert_array_equal(pixels.render(), image)
    pixels.close()


def test_make_env_gives_a_gymnasium_envs_images_as_a_run_sees_them():
    image = wmplan.make_env("toys:SeenSlider", pixels=True, image_size=32).reset(seed=1)[0]
    envs = environment_of("toys:SeenSlider", image_size=32).make_envs()
    np.testing.assert_array_equal(image.ravel(), envs.reset(0, 1).obs)


@pytest.mark.parametrize("picture", [None, np.zeros((8, 8, 3)), np.zeros((3, 8, 8), np.uint8)])
def test_a_render_that_is_no_image_is_refused(picture, monkeypatch):
    monkeypatch.setattr("toys.SeenSlider.render", lambda self: picture)
    with pytest.raises(wmplan.InputError, match=r"render gave .* uint8 image"):
        environment_of("toys:SeenSlider")
