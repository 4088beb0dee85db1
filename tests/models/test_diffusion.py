"""A square that the action moves left or right, and that lands on a random row when it is told to."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from wmplan import InputError
from wmplan.core.episode import Batch
from wmplan.core.protocols import Scales
from wmplan.core.spec import Actions, Field, Spec
from wmplan.models.baselines.diffusion import Diffusion
from wmplan.training.learner import Learner, as_params

SPEC = Spec((Field((), 64),), Actions(1), 10, image=(8, 8, 1))


def frames(row, column):
    lit = (np.arange(8)[:, None] // 4 == row[..., None, None]) & (
        np.arange(8) // 2 == column[..., None, None]
    )
    return np.uint8(200 * lit).reshape(*lit.shape[:-2], 64)


def batches(rng, *shape):
    """The reward is the column. With an action of 0, the square jumps to either row."""
    action = rng.integers(-1, 2, shape)
    row, column = rng.integers(2, size=shape), rng.integers(4, size=shape)
    for t in range(1, shape[-1]):
        column[..., t] = np.clip(column[..., t - 1] + action[..., t], 0, 3)
        row[..., t] = np.where(action[..., t] == 0, row[..., t], row[..., t - 1])
    zeros = np.zeros(shape, np.float32)
    return Batch(
        frames(row, column),
        np.float32(action[..., None]),
        zeros + column,
        zeros,
        zeros + np.nan,
        zeros + 1,
        zeros > 0,
    )


def test_it_learns_what_an_action_does_and_samples_sharp_outcomes():
    model = Diffusion(SPEC, patch=2, width=16, steps=6, head_hidden=16, cnn_depth=8, keypoints=2)
    one, key = np.float32(1), jax.random.key(0)
    scales = Scales(
        np.full(64, 25 * one), np.full(64, 66 * one), np.full(64, 80 * one), one, 0 * one, 0 * one
    )
    learner = Learner(model, None, 1e-2, 50)
    state, *_ = learner.update(learner.init(key), scales, batches(np.random.default_rng(0), 1500, 8, 8), key)
    params = as_params(state.average, scales)
    start = model.observe(params, model.initial(params), jnp.zeros(1), frames(np.array(1), np.array(1)), None)

    @jax.jit
    def after(action, key):
        belief = model.imagine(params, start, jnp.full(1, action), key)
        return model.decode(params, belief), model.predict(params, belief).reward

    for action in -1.0, 1.0:
        frame, reward = after(action, None)
        assert np.abs(frame - frames(np.array(1), np.array(1 + action))).max() < 50
        assert reward == pytest.approx(1 + action, abs=0.3)
    samples = jax.vmap(after, (None, 0))(0.0, jax.random.split(key, 64))[0]
    errors = np.abs(samples[:, None] - frames(np.arange(2), np.ones(2))).max(-1)  # the mean frame's is 100
    assert np.median(errors.min(1)) < 40
    assert 0.2 < errors.argmin(1).mean() < 0.8


def test_states_and_images_that_do_not_fit_are_refused():
    with pytest.raises(InputError, match=r"env\.pixels"):
        Diffusion(Spec((Field((), 3),), Actions(1), 10))
    with pytest.raises(InputError, match="multiples of 16"):
        Diffusion(SPEC, levels=3)
