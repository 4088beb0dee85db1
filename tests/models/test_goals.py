import goal_toys
import jax.numpy as jnp
import numpy as np
import pytest

from wmplan.models.goals.blobs import Blobs
from wmplan.models.goals.codes import UNSEEN, Channels, Coder, Statistics

RNG = np.random.default_rng(0)


def test_a_blob_is_placed_to_a_tenth_of_a_pixel():
    places = RNG.uniform(0.1, 0.9, (100, 2))
    places = places[abs(places[:, 0] - 0.5) > 0.12]
    frames = np.stack([goal_toys.picture(place).ravel() for place in places])
    blobs = Blobs((32, 32, 3), 3)
    weights = blobs.fit(frames)
    assert weights["in_use"].tolist() == [1, 0, 0]
    np.testing.assert_allclose(blobs(weights, jnp.asarray(frames))[:, 0, :2], 32 * places - 16, atol=0.1)


def test_an_object_that_leaves_the_picture_does_not_jump_to_its_centre():
    places = RNG.uniform(0.1, 0.4, (100, 2))
    frames = np.stack([goal_toys.picture(place).ravel() for place in [*places, (2, 2)]])
    coder = Coder(Blobs((32, 32, 3), 1))
    codes = coder.encode(coder.fit(frames, np.arange(101) % 10 == 0), jnp.asarray(frames))
    assert (codes == UNSEEN).all(-1).tolist() == [False] * 100 + [True]


def test_the_moments_of_a_shape_turn_with_it_and_ignore_its_place():
    tee = np.zeros((32, 32, 1), np.uint8)
    tee[6:9, 4:15] = tee[9:17, 8:11] = 200
    frames = [tee, np.roll(tee, (9, 12), (0, 1)), np.rot90(tee)]
    blobs = Blobs(tee.shape, 1)
    weights = blobs.init() | {"palette": jnp.full((1, 1), 200.0), "in_use": jnp.ones(1)}
    found = np.asarray(blobs(weights, jnp.stack(frames).reshape(3, -1)))[:, 0]
    np.testing.assert_allclose(found[0, 2:], found[1, 2:], atol=2e-3)
    skew = found[:, 4] + 1j * found[:, 5]
    assert abs(skew[0]) > 0.5
    assert skew[2] == pytest.approx(-1j * skew[0], abs=2e-3)


def test_an_angle_does_not_jump_and_what_only_a_reset_changes_is_scenery():
    """The channels are an angle, a position and a door."""
    steps = RNG.normal(0, 0.1, (50, 20, 2)).cumsum(1) + RNG.uniform(0, 7, (50, 1, 2))
    steps[..., 0] %= 2 * np.pi
    obs = np.concatenate([steps, RNG.uniform(size=(50, 1, 1)).repeat(20, 1)], -1).reshape(-1, 3)
    coder = Coder(Channels(3))
    weights = coder.fit(obs.astype(np.float32), np.arange(len(obs)) % 20 == 0)
    assert weights["features"]["is_angle"].tolist() == [1, 0, 0]
    assert (Statistics(**weights["statistics"]).change > 0).tolist() == [1, 1, 1, 0, 0, 0]
    wrapped = coder.encode(weights, jnp.array([[0.001, 1, 1], [2 * np.pi - 0.001, 1, 1]]))
    np.testing.assert_allclose(*wrapped, atol=0.01)
