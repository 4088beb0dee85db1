"""The JEPA's options have their intended effect. Nothing here is trained."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import LINE, UNIT

from wmplan.models.baselines.jepa import Belief, Jepa


@pytest.mark.parametrize("contacts", [False, True])
def test_only_with_contacts_do_the_collision_regions_act_on_the_predicted_latent(contacts):
    model = Jepa(LINE, memory=2, hidden=4, head_hidden=4, regions=2, contacts=contacts)
    rng, shapes = np.random.default_rng(0), jax.eval_shape(model.init, jax.random.key(0))
    assert ("rebound" in shapes) == contacts  # a run stored without the option has no such weights
    params = UNIT._replace(weights=jax.tree.map(lambda x: np.float32(rng.normal(0, 0.5, x.shape)), shapes))
    imagine = jax.jit(model.imagine)

    def step(radius):
        params.weights["collision"]["radii"] = np.full(2, radius, np.float32)
        return imagine(params, Belief(jnp.zeros(2), jnp.full(1, 0.25)), jnp.full(1, 0.5), None).latent

    assert np.array_equal(step(-50), step(-60))  # far outside every region
    assert np.allclose(step(5), step(-50), atol=1e-3) != contacts
