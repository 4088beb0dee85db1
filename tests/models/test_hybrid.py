import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from wmplan.core.episode import Batch
from wmplan.core.protocols import Scales
from wmplan.core.spec import Actions, Field, Spec
from wmplan.models.hybrid import Hybrid
from wmplan.nn.regions import Discs
from wmplan.training.learner import Learner, as_params

SPEC = Spec((Field((), 4),), Actions(2, low=(-1.0,) * 2, high=(1.0,) * 2, shape=(2,)), max_steps=50)


def test_a_step_that_jumps_over_a_disc_enters_it():
    discs, unit = Discs(4, pairs=9), jnp.ones(4)
    assert discs.pairs == ((0, 2),)  # the points (0, 1) and (2, 3)
    start, over, beside = jnp.array([[2.0, 7, 9, 7], [16, 7, 9, 7], [16, 17, 9, 7]])
    assert discs(start, over, unit)[-1] > 0 > discs(start, beside, unit)[-1]
    assert (discs(start, over, unit)[:-1] < 0).all()  # those around the origin


def test_the_number_of_discs_is_limited():
    assert nnx.eval_shape(lambda: Discs(2000, pairs=96)).count == 1999 + 96


def steps(rng, shape):
    """A point moves near a post of radius 0.5, whose place it observes. A step into the post is refused."""
    post, angle = rng.uniform(-1, 1, (*shape, 2)), rng.uniform(0, 2 * np.pi, shape)
    here = post + rng.uniform(0.5, 1.5, (*shape, 1)) * np.stack([np.cos(angle), np.sin(angle)], -1)
    action = rng.uniform(-1, 1, (*shape, 2))
    gap = np.linalg.norm(here + 0.3 * action - post, axis=-1) - 0.5
    there = here + 0.3 * action * (gap > 0)[..., None]
    return np.concatenate([here, post], -1), action, np.concatenate([there, post], -1), gap


def wall_steps(rng, shape):
    """The same point before a wall at y = 0, with a door of width 0.5 whose place it observes."""
    door = np.stack([rng.uniform(-1, 1, shape), np.zeros(shape)], -1)
    here = door + rng.uniform([-1, -0.3], [1, 0], (*shape, 2))
    action = rng.uniform(-1, 1, (*shape, 2))
    x, y = np.moveaxis(here + 0.3 * action - door, -1, 0)
    gap = np.maximum(-y, 0.25 - abs(x))
    there = here + 0.3 * action * (gap > 0)[..., None]
    return np.concatenate([here, door], -1), action, np.concatenate([there, door], -1), gap


def learn(steps, regions, updates):
    """The risk and arrival that the trained model predicts on new steps, their true arrival and gap."""
    rng, model = np.random.default_rng(0), Hybrid(SPEC, hidden=16, memory=2, regions=regions)
    before, action, after, gap = steps(rng, (updates, 64))
    zero = np.zeros((*gap.shape, 2))
    rows = np.stack([before, after], 2), np.stack([action] * 2, 2), zero, np.stack([0 * gap, gap < 0], 2)
    batches = Batch(*map(np.float32, (*rows, zero + np.nan, zero + 1)), zero + np.array([1, 0]) > 0)
    moments = before.mean((0, 1)), before.std((0, 1)) + 1e-6, (after - before).std((0, 1)), 1, 0, 1
    scales, learner = Scales(*map(np.float32, moments)), Learner(model, None, 0.01, 20)
    state, *_ = learner.update(learner.init(jax.random.key(0)), scales, batches, jax.random.key(1))
    params = as_params(state.average, scales)

    def forecast(obs, action):
        belief = model.observe(params, model.initial(params), 0 * action, obs, None)
        belief = model.imagine(params, belief, action, None)
        return model.predict(params, belief).cost, model.decode(params, belief)

    before, action, after, gap = steps(rng, (8000,))
    return *map(np.asarray, jax.jit(jax.vmap(forecast))(before, action)), after, gap


@pytest.mark.trains
def test_it_learns_an_obstacle_that_no_observation_lies_inside():
    risk, arrival, after, gap = learn(steps, regions=2, updates=600)
    assert (risk[gap < -0.05] > 0.5).mean() > 0.95
    assert (risk[gap > 0.1] < 0.1).mean() > 0.95
    for mode in gap < -0.05, gap > 0.1:  # a step of 0.15 on average is refused, or is taken
        assert np.abs(arrival - after)[mode, :2].mean() < 0.03


@pytest.mark.trains
def test_an_opening_finds_the_door_that_one_convex_region_must_cover():
    risk, _, after, gap = learn(wall_steps, regions=1, updates=2500)
    assert (risk[gap < -0.1] > 0.5).mean() > 0.95
    assert (risk[(gap > 0.1) & (after[:, 1] > 0.05)] < 0.5).mean() > 0.9
