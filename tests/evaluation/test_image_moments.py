import numpy as np
import pytest

from wmplan.evaluation.roles.image_moments import SIZE, image_moments
from wmplan.evaluation.roles.learners import Regression

GREEN, GREY = (-2, 1, -2), (-2, -2, -2)


def scene(*spots, shape=(25, 25)):
    image = np.zeros((*shape, 3), np.float32)
    for row, column, colour in spots:
        image[row, column] = colour
    return image


def test_a_colour_has_its_own_centroid_and_spread():
    image = scene((0, 12, GREEN), (0, 24, GREEN), (8, 3, GREY), shape=(13, 25))
    by_colour = np.reshape(image_moments(image), (6, -1)).T
    assert by_colour[1] == pytest.approx([np.log(9), -3, 1.5, 0, 2.25, 0], abs=0.12)
    assert not np.any(image_moments(scene()))
    assert np.array_equal(image_moments(scene((8, 3, GREY))[..., :1]), image_moments(scene((8, 3, GREY))))


def test_a_network_finds_a_spot_at_places_that_it_never_saw():
    rng = np.random.default_rng(0)
    places = np.column_stack(np.divmod(rng.permutation(625)[:150], 25))
    x = np.asarray(
        image_moments(np.stack([scene((*rng.integers(25, size=2), GREY), (*p, GREEN)) for p in places]))
    )
    y = places / 12 - 1
    network = Regression(SIZE, 2, 300)
    error = network(network.fit(x[:100], y[:100], 0), x[100:]) - y[100:]
    assert np.sqrt((error**2).mean()) < 0.1 < 0.5 < y.std()
