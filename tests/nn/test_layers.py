import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st

from wmplan.models.dreamerv3.categorical import Categorical
from wmplan.nn.functions import arcsinh, normed_silu
from wmplan.nn.normed import BlockGru, BlockLinear, initialiser
from wmplan.nn.outputs import TwoHot, symexp, symlog
from wmplan.nn.patches import from_patches, to_patches
from wmplan.nn.products import product
from wmplan.nn.regions import Discs

KEY = jax.random.key(0)
CODE = TwoHot(255)


@jax.jit
def two_hot(target):
    """The gradient of a cross-entropy is the prediction less the target."""
    return 1 / 255 - jax.grad(CODE.loss)(jnp.zeros(255), target)


def test_symlog():
    np.testing.assert_allclose(symlog(jnp.array([-np.e + 1, 0, np.e**2 - 1])), [-1, 0, 2], rtol=1e-6)
    np.testing.assert_allclose(symexp(symlog(jnp.array([-1e6, 0.01]))), [-1e6, 0.01], rtol=1e-5)


def test_arcsinh_and_its_gradient():
    x = jnp.array([-300, -2, -1e-3, 0, 1e-6, 0.5, 40])
    np.testing.assert_allclose(arcsinh(x), np.arcsinh(x), rtol=1e-6, atol=2e-7)
    np.testing.assert_allclose(jax.vmap(jax.grad(arcsinh))(x), 1 / np.sqrt(1 + x**2), rtol=1e-6)


@pytest.mark.parametrize("shape", [(7,), (3, 2, 7)])
def test_the_written_out_gradient_of_an_activation_is_the_automatic_one(shape):
    def plain(x, scale):
        return jax.nn.silu(x / jnp.sqrt((x**2).mean(-1, keepdims=True) + 1e-4) * scale)

    x, change = jax.random.normal(KEY, (2, *shape))
    scale = jnp.linspace(-1, 2, 7)
    ours, theirs = (jax.vjp(function, x, scale) for function in (normed_silu, plain))
    for pair in zip([ours[0], *ours[1](change)], [theirs[0], *theirs[1](change)], strict=True):
        np.testing.assert_allclose(*pair, atol=2e-6)


def test_uniform_bins_predict_exactly_zero():
    assert jax.jit(CODE.mean)(jnp.zeros((3, 255))).tolist() == [0, 0, 0]
    assert CODE.bins[[0, 127, 254]] == pytest.approx([-np.expm1(20), 0, np.expm1(20)])


@given(st.floats(-1e6, 1e6, width=32))
def test_two_neighbouring_bins_hold_a_number(target):
    shares = np.asarray(two_hot(target), np.float64)
    used = np.flatnonzero(shares > 1e-6)
    assert np.ptp(used) <= 1
    assert shares[used].sum() == pytest.approx(1, abs=1e-5)
    assert shares[used] @ CODE.bins[used] == pytest.approx(target, rel=1e-4, abs=1e-5)


def test_a_number_past_the_last_bin_falls_in_it():
    assert two_hot(1e12).argmax() == 254
    assert two_hot(-1e12).argmax() == 0


def test_categorical_latents():
    sure, unsure = (Categorical.of(jnp.array(logits), 2) for logits in ([99.0, 0, 0, 99], [0.0, 0, 0, 0]))
    np.testing.assert_allclose(np.exp(sure.log_probs), [[0.995, 0.005], [0.005, 0.995]], rtol=1e-5)
    np.testing.assert_allclose(sure.kl(unsure), 0.995 * np.log(1.99) + 0.005 * np.log(0.01), rtol=1e-5)
    assert sure.draw(None).tolist() == [1, 0, 0, 1]

    skewed = Categorical.of(jnp.tile(jnp.log(jnp.array([0.8, 0.2])), (4000, 1)), 2)
    assert skewed.draw(KEY)[:, 0].mean() == pytest.approx(0.797, abs=0.02)
    through = jax.grad(lambda logits: Categorical.of(logits, 2).draw(KEY)[0])(jnp.zeros(2))
    np.testing.assert_allclose(through, [0.99 / 4, -0.99 / 4], rtol=1e-5)


def test_blocks_do_not_mix():
    layer = BlockLinear(6, 9, 3, nnx.Rngs(0))
    reaches = jax.jacobian(layer)(jnp.ones(6)) != 0
    np.testing.assert_array_equal(reaches, np.kron(np.eye(3), np.ones((3, 2))))


def test_a_gru_without_weights_keeps_most_of_its_state():
    graph, weights = nnx.split(nnx.eval_shape(lambda: BlockGru(4, (2,), 3, 2, 1, nnx.Rngs(0))))
    cell = nnx.merge(graph, jax.tree.map(lambda x: np.zeros(x.shape, np.float32), weights))
    np.testing.assert_allclose(
        jax.jit(cell.__call__)(jnp.ones(4), jnp.ones(2)), 1 / (1 + np.exp(-1)), rtol=1e-6
    )


def test_initial_weights_are_a_cut_normal_of_variance_one_over_fan_in():
    weights = np.asarray(initialiser()(KEY, (400, 200))) * 20
    assert weights.std() == pytest.approx(1, abs=0.01)
    assert 2.2 < np.abs(weights).max() <= 2 * 1.1369


def test_patches_are_squares_of_the_image():
    image = np.arange(32).reshape(1, 4, 8, 1)
    assert to_patches(image, 2)[0, 1, 2].tolist() == [20, 21, 28, 29]
    np.testing.assert_array_equal(from_patches(to_patches(image, 2), 2), image)


@pytest.mark.parametrize("shape", [(3, 7), (7, 3)])
def test_a_tall_product_and_its_gradients_are_those_of_a_plain_one(shape):
    rng = np.random.default_rng(0)
    x, kernel = rng.random((2, 150, shape[0]), "f"), rng.random(shape, "f")
    ours, plain = (
        jax.jit(jax.value_and_grad(lambda *both, f=f: (f(*both) ** 2).mean(), (0, 1)))(x, kernel)
        for f in (product, jnp.matmul)
    )
    for found, expected in zip(jax.tree.leaves(ours), jax.tree.leaves(plain), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_discs_subtract_coordinates_in_true_float32():
    points = jnp.ones((3, 4))
    equations = jax.make_jaxpr(Discs(4, 2))(points, points, jnp.ones(4)).eqns
    of_points = [e for e in equations if e.primitive.name == "dot_general" and e.invars[0].aval.ndim == 2]
    assert [e.params["precision"] for e in of_points] == [(jax.lax.Precision.HIGHEST,) * 2] * 4
