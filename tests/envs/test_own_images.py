"""Envs that observe images in other layouts than one [height width channels] array."""

from contextlib import closing
from functools import partial
from typing import ClassVar

import msgspec
import numpy as np
import pytest
import toys
from gymnasium import spaces
from toys import Counter

import wmplan
from wmplan.config.loading import load_env_config
from wmplan.envs.registry import make_environment
from wmplan.experiment.assessment.config import assessment_config, observation_layout
from wmplan.runs.migrations.environments import judged_as_stored


def image(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


WITH_GOAL = spaces.Dict([("view", image(16, 16, 3)), ("goal", image(16, 16, 3))])
LAYOUTS = {
    "grey": image(16, 12),
    "channels first": image(3, 16, 12),
    "grey frames first": image(4, 16, 12),
    "grey frames last": image(16, 12, 4),
    "colour frames in one axis": image(6, 16, 12),
    "colour frames": image(2, 16, 12, 3),
    "frames with channels first": image(2, 3, 16, 12),
    "a goal image": WITH_GOAL,
    "nested": spaces.Dict(cameras=spaces.Dict(wrist=image(3, 16, 12), head=image(16, 12, 3))),
}


class Shows(Counter):
    """Observes one fixed value of its space, and renders black."""

    metadata: ClassVar = {"render_modes": ["rgb_array"]}

    def __init__(self, space, value):
        super().__init__()
        self.observation_space = space
        self.value = value

    def observe(self):
        return self.value

    def render(self):
        return np.zeros((16, 16, 3), np.uint8)


@pytest.fixture
def showing(monkeypatch):
    def install(space, value):
        monkeypatch.setattr(toys, "Mine", partial(Shows, space, value), raising=False)

    return install


def environment_of(**settings):
    return make_environment(load_env_config({"id": "toys:Mine", "pixels": True, "image_size": 32} | settings))


def first_image(environment):
    with closing(environment.make_envs()) as envs:
        return envs.reset(0, 0).obs.reshape(environment.spec.image)


@pytest.mark.parametrize("space", LAYOUTS.values(), ids=LAYOUTS)
def test_an_outside_model_and_policy_get_every_pixel_in_the_envs_layout(showing, space):
    space.seed(0)
    value = space.sample()
    showing(space, value)
    _, environment = assessment_config("mine:Model", "toys:Mine", None, ["env.pixels=true"])
    ours = first_image(environment).ravel()
    layout = observation_layout(environment)
    given = layout.obs_to_model(ours)
    np.testing.assert_array_equal(given, spaces.flatten(space, value) if space.shape is None else value)
    np.testing.assert_array_equal(layout.obs_from_model(given[None, None, None]).ravel(), ours)
    with closing(environment.make_envs()) as envs:
        np.testing.assert_equal(envs.own_observation(ours), value)


@pytest.mark.parametrize(("side", "has_pixels"), [(16, False), (64, True)])
def test_assess_takes_stacked_frames_as_images_where_they_are_too_many_for_a_state(showing, side, has_pixels):
    showing(image(2, side, side), np.zeros((2, side, side), np.uint8))
    config, environment = assessment_config("mine:Model", "toys:Mine", None, ())
    assert config.env.pixels == has_pixels
    assert observation_layout(environment).obs_shape == (2, side, side)


def test_a_run_sees_the_goal_image_beside_the_frame(showing):
    showing(
        WITH_GOAL, {"view": np.full((16, 16, 3), 200, np.uint8), "goal": np.full((16, 16, 3), 50, np.uint8)}
    )
    seen = first_image(environment_of())
    assert np.unique(seen[:, :16]).tolist() == [50]
    assert np.unique(seen[:, 16:]).tolist() == [200]
    np.testing.assert_array_equal(wmplan.make_env("toys:Mine", pixels=True, image_size=32).reset()[0], seen)


def test_a_run_sees_stacked_frames_in_a_grid(showing):
    showing(image(4, 16, 16), np.uint8([10, 20, 30, 40]).repeat(256).reshape(4, 16, 16))
    assert first_image(environment_of())[::16, ::16, 0].tolist() == [[10, 20], [30, 40]]


def test_channels_first_and_floats_give_the_same_picture(showing):
    picture = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
    showing(spaces.Box(0, 1, (3, 32, 32)), np.float32(picture.transpose(2, 0, 1) / 255))
    np.testing.assert_array_equal(first_image(environment_of()), picture)


def test_an_entry_that_is_no_image_is_named(showing):
    space = spaces.Dict(view=image(16, 16, 3), joints=spaces.Box(-1, 1, (2,)))
    showing(space, {"view": np.full((16, 16, 3), 7, np.uint8), "joints": np.zeros(2)})
    environment = environment_of()
    assert np.unique(first_image(environment)).tolist() == [7]
    assert "not observation['joints']" in "".join(environment.notes.warnings)


def test_images_of_two_sizes_can_only_be_tiled(showing):
    space = spaces.Dict(a=image(16, 16, 3), b=image(32, 32))
    showing(space, {"a": np.full((16, 16, 3), 1, np.uint8), "b": np.full((32, 32), 2, np.uint8)})
    assert first_image(environment_of())[0, ::16, 0].tolist() == [1, 2]
    with pytest.raises(wmplan.InputError, match=r"differ in size.*env\.image_size=128"):
        environment_of(image_size=0)


def test_a_blank_rendering_is_refused(showing):
    showing(spaces.Box(0, 1, (2,)), np.zeros(2))
    with pytest.raises(wmplan.InputError, match="same picture whatever happens"):
        environment_of()


def test_a_run_that_saw_the_rendering_keeps_it(showing, monkeypatch):
    showing(image(2, 16, 16), np.zeros((2, 16, 16), np.uint8))
    monkeypatch.setattr(Shows, "render", lambda self: np.full((16, 16, 3), 9 + self.t, np.uint8))
    environment = environment_of()
    stored = msgspec.structs.replace(environment.spec, tiled=False)
    config = load_env_config({"id": "toys:Mine", "pixels": True, "image_size": stored.image[0]})
    rendered = judged_as_stored(environment, config, stored)
    assert rendered.spec == stored
    assert np.unique(first_image(rendered)).tolist() == [9]
