"""The RSSM's options have their intended effect. Nothing here is trained."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import LINE, UNIT

from wmplan.core.episode import Batch
from wmplan.models.rssm.model import Rssm
from wmplan.models.state_space import Belief

KEY = jax.random.key(0)
ACTION = jnp.full(1, 0.5)
ANGLE = UNIT.scales._replace(obs_std=np.float32([4]), change_std=np.float32([0.1]))  # wide, in small steps


def make(scales=ANGLE, **options):
    """A tiny model with random weights, since some layers start at zero."""
    model = Rssm(LINE, deter=2, extra_stoch=1, hidden=4, head_hidden=4, regions=2, **options)
    rng, shapes = np.random.default_rng(0), jax.eval_shape(model.init, KEY)
    weights = jax.tree.map(lambda x: rng.normal(0, 0.5, x.shape).astype(np.float32), shapes)
    return model, UNIT._replace(weights=weights, scales=scales)


def belief_at(obs, rest=0.0):
    return Belief(jnp.full(2, rest), jnp.array([obs / 4, rest]))


@pytest.mark.parametrize("contacts", [False, True])
def test_with_contacts_a_step_inside_a_collision_region_rebounds(contacts):
    model, params = make(contacts=contacts)
    imagine = jax.jit(model.imagine)

    def step(radius):
        params.weights["collision"]["radii"] = np.full(2, radius, np.float32)
        return imagine(params, belief_at(1.0), ACTION, None).stoch

    assert np.array_equal(step(-50), step(-60))  # far outside every region
    assert np.allclose(step(5), step(-50), atol=1e-3) != contacts


@pytest.mark.parametrize(("contacts", "weight"), [(False, 1), (True, 6)])
def test_with_contacts_a_collision_weighs_more_in_the_dynamics_loss(contacts, weight):
    model, params = make(contacts=contacts)
    ones = np.ones((1, 2), np.float32)
    batch = Batch(ones[..., None], ones[..., None], ones, ones, np.nan * ones, ones, ones < 0)
    kl = jax.jit(lambda cost: model.loss(params, batch._replace(cost=cost), KEY)["kl"])
    assert float(kl(ones) / kl(0 * ones)) == pytest.approx(weight, rel=1e-5)


@pytest.mark.parametrize("angles", [False, True])
def test_with_angles_the_dynamics_and_the_actor_can_read_the_pose(angles):
    model, params = make(angles=angles)
    params.weights["embed"]["kernel"][:4] = 0  # only the angle features and the action are left
    imagine = jax.jit(model.imagine)
    start, half, full = (imagine(params, belief_at(1 + x), ACTION, None).deter for x in (0, np.pi, 2 * np.pi))
    np.testing.assert_allclose(full, start, atol=1e-5)
    assert np.allclose(half, start, atol=1e-3) != angles
    features = model.features(params, belief_at(1.0))
    assert len(features) == model.feature_size
    np.testing.assert_allclose(features[4:], [np.sin(1), np.cos(1)] if angles else [], atol=1e-6)


@pytest.mark.parametrize("change", [{"obs_std": np.float32([0.5])}, {"change_std": np.float32([1])}])
def test_a_narrow_or_jumpy_channel_is_not_read_as_an_angle(change):
    model, params = make(ANGLE._replace(**change), angles=True)
    assert model.features(params, belief_at(1.0))[4:].tolist() == [0, 0]


@pytest.mark.parametrize(("markov", "expected"), [(False, [7, 7, 0.25, 7]), (True, [0.25])])
def test_with_markov_the_actor_reads_only_the_observed_channels(markov, expected):
    model, params = make(markov=markov)
    assert model.features(params, belief_at(1.0, rest=7.0)).tolist() == expected
    assert model.feature_size == len(expected)


@pytest.mark.parametrize("exact", [False, True])
def test_with_exact_the_posterior_copies_the_observation(exact):
    model, params = make(markov=True, exact=exact)
    belief = model.observe(params, model.initial(params), ACTION, jnp.ones(1), None)
    assert (model.features(params, belief).tolist() == [0.25]) == exact


def test_tails_are_zero_near_the_mean_and_keep_their_sign():
    model, params = make(markov=True, tails=True)
    assert model.feature_size == 4
    assert model.features(params, belief_at(1.0)).tolist() == [0.25, 0, 0, 0]
    np.testing.assert_allclose(model.features(params, belief_at(-6.0)), [-1.5, -1.6, -0.6, 0], atol=1e-6)
