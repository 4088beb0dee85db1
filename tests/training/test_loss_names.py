import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import LINE

from wmplan.config.loading import load_config
from wmplan.data.moments import Moments
from wmplan.data.replay import Replay
from wmplan.experiment import assembly, learning
from wmplan.training.learner import _joined


@pytest.mark.parametrize(
    ("setting", "weights", "losses"),
    [
        ("objective.terminal_value=0.2", {"critic"}, {"critic"}),
        ("actor.enabled=true", {"actor", "value"}, {"actor", "value", "replayed_value"}),
    ],
)
def test_a_loss_is_named_after_the_weights_that_it_trains(setting, weights, losses):
    config, key, replay = load_config("smoke", [setting]), jax.random.key(0), Replay(LINE, 4)
    learner = learning.make_learner(config, LINE, assembly.make_model(config, LINE))
    replay.size = 4
    batches = replay.sample(np.random.default_rng(0), (1, 2), 3)
    state = jax.eval_shape(learner.init, key)
    _, terms, _ = jax.eval_shape(learner.update, state, Moments.empty(LINE.obs_size).scales(), batches, key)
    assert state.weights.keys() - {"model"} == weights
    assert {name for name in terms if name.endswith(("actor", "critic", "value"))} == losses


def test_a_models_own_term_of_the_same_name_stays_in_the_sum():
    assert _joined({"critic": jnp.ones(())}, {"critic": jnp.zeros(())}) == {"model_critic": 1, "critic": 0}
