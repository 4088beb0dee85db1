"""Three updates of `dreamerv3` against those of the published code. dreamer_numbers.json names its source."""

import json
from pathlib import Path

import dreamer_problem as given
import jax
import numpy as np
import optax
import pytest

from wmplan.nn import products
from wmplan.training import chunked

PUBLISHED = json.loads((Path(__file__).parent / "dreamer_numbers.json").read_text())["cases"]
KEY = jax.random.key(0)


def assert_same(tree, published):
    ours = given.digest(tree)
    assert ours.keys() == published.keys()
    for network, (norm, along) in published.items():
        np.testing.assert_allclose(ours[network], [norm, along], atol=2e-4 * norm, err_msg=network)


@pytest.mark.parametrize(("case", "is_large"), [("continuous", True), ("discrete", False), ("pixels", False)])
def test_the_losses_gradients_and_steps_are_the_published_ones(case, is_large, monkeypatch):
    learner, state, scales, starts, batches = given.problem(case)
    monkeypatch.setattr(jax.random, "normal", given.fixed_normal)
    monkeypatch.setattr(jax.random, "uniform", given.fixed_uniform)
    monkeypatch.setattr(jax.random, "categorical", given.fixed_choice)
    published = PUBLISHED[case]
    if is_large:  # takes the paths of a full-size batch
        monkeypatch.setattr(chunked, "_ROWS_IN_CACHE", 1)
        monkeypatch.setattr(products, "_MANY_ROWS", given.BATCH + 1)
        first = jax.tree.map(lambda x: x[0], (starts, batches))
        gradient, _ = jax.jit(jax.grad(learner.loss, has_aux=True))(state.weights, state, scales, *first, KEY)
        assert_same(gradient, published["gradient"])

    after, terms, beliefs = learner.update(state, scales, batches, KEY, starts)
    assert terms.keys() - published["terms"].keys() == {"collision"}
    assert not terms["collision"].any()
    for name, values in published["terms"].items():
        np.testing.assert_allclose(terms[name], values, rtol=2e-5, err_msg=name)
    np.testing.assert_allclose(after.running.return_range, published["return_range"], rtol=2e-5)
    assert_same({"deter": beliefs.deter.swapaxes(1, 2)}, published["beliefs"])
    assert_same(optax.tree.sub(after.weights, state.weights), published["change"])
