"""A square that crosses a 12 x 32 image at a constant speed, and passes behind a bar."""

import jax
import numpy as np
import pytest

from wmplan import InputError, metrics
from wmplan.core.episode import Batch
from wmplan.core.spec import Actions, Field, Spec
from wmplan.data.moments import Moments
from wmplan.evaluation.plausibility.clips import Clips
from wmplan.evaluation.plausibility.surprise import SurpriseScorer
from wmplan.models.baselines.objects.model import Objects
from wmplan.models.baselines.objects.segments import Palette, Segmenter, Segments
from wmplan.training.learner import Learner, as_params

IMAGE, ROWS = (12, 32, 3), 12
SPEC = Spec((Field((), 12 * 32 * 3),), Actions(1), ROWS, image=IMAGE)
COLOURS = (10, 10, 30), (200, 200, 0), (0, 180, 90)  # the backdrop, the bar and the square


def frames(row, column, colours=COLOURS):
    """The square's top left corner is at `row` and `column`."""
    down, across = np.arange(12)[:, None] - row[..., None, None], np.arange(32) - column[..., None, None]
    label = 2 * ((down >= 0) & (down < 2) & (across >= 0) & (across < 2))
    label[..., 12:20] = 1
    return np.uint8(colours)[label].reshape(*label.shape[:-2], -1)


def throws(rng, count):
    row = rng.integers(10, size=(count, 1)).repeat(ROWS, 1)
    return row, rng.integers(5, size=(count, 1)) + rng.integers(2, 4, (count, 1)) * np.arange(ROWS)


def fitted(encoder, obs):
    return encoder.fit(obs.reshape(-1, obs.shape[-1]), np.arange(len(obs) * ROWS) % ROWS == 0)


@pytest.mark.parametrize("colours", [COLOURS, ((255, 255, 255), (0, 0, 0), (70, 70, 70))])
def test_objects_of_any_colour_are_measured_and_drawn_again(colours):
    encoder = Segmenter(IMAGE, 3)
    weights = fitted(encoder, frames(*throws(np.random.default_rng(0), 20), colours))
    seen, hidden = frames(np.array([3, 3]), np.array([22, 14]), colours)
    segments = Segments.of(encoder.encode(weights, seen))
    assert segments.present.tolist() == [1, 1, 0]
    bar, square = [5.5, 15.5, *np.log([96, 12, 8])], [3.5, 22.5, *np.log([4, 2, 2])]
    np.testing.assert_allclose(segments.features[:2], [bar, square], atol=1e-4)
    np.testing.assert_allclose(encoder.draw(Palette(**weights), segments), seen, atol=0.1)
    assert Segments.of(encoder.encode(weights, hidden)).present.tolist() == [1, 0, 0]


def test_a_shaded_object_is_one_segment():
    obs = frames(*throws(np.random.default_rng(0), 20)).reshape(20, ROWS, *IMAGE)
    obs[:, :, ::2, 12:20] = 120, 120, 0
    encoder, obs = Segmenter(IMAGE, 3), obs.reshape(20, ROWS, -1)
    assert Segments.of(encoder.encode(fitted(encoder, obs), obs[0, 0])).present.tolist() == [1, 1, 0]


def test_it_learns_where_and_when_a_hidden_object_comes_out():
    model, rng, key = (
        Objects(SPEC, objects=2, memory=8, hidden=32),
        np.random.default_rng(0),
        jax.random.key(0),
    )
    obs, learner = frames(*throws(rng, 300)), Learner(model, None, 1e-2, 50)
    encoder, state = fitted(model.frozen_encoder, obs), learner.init(key)
    state = state._replace(weights={"model": state.weights["model"] | {"encoder": encoder}})
    codes = np.asarray(learner.encode(encoder, obs))[rng.integers(300, size=(500, 16))]
    zeros, scales = np.zeros(codes.shape[:-1], np.float32), Moments.empty(SPEC.obs_size).scales()
    batches = Batch(codes, zeros[..., None], zeros, zeros, zeros + np.nan, zeros + 1, zeros > 0)
    trained = learner.update(state, scales, batches, key)[0].average

    def auroc(weights, impossible):
        clips = (Clips(x, np.zeros((40, ROWS, 1), np.float32)) for x in (frames(row, column), impossible))
        surprises = (scorer.surprise(as_params(weights, scales), x).max(1) for x in clips)
        return metrics.voe_scores(*surprises)["abs_auroc"]

    scorer, (row, column) = SurpriseScorer(model, True), throws(rng, 40)
    behind = column >= 14
    elsewhere, late = frames((row + 2 * behind) % 10, column), frames(row, column - 2 * behind)
    assert auroc(trained, elsewhere) > 0.95
    assert auroc(trained, late) > 0.95
    assert auroc(state.weights, late) < 0.85


def test_states_are_refused():
    with pytest.raises(InputError, match=r"env\.pixels"):
        Objects(Spec((Field((), 3),), Actions(1), 10))
