from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import LINE, LineEnv, moments_of, play

from wmplan.agents.actor_critic import ActorConfig
from wmplan.agents.q_actor_critic import QActorCritic
from wmplan.agents.random import Random
from wmplan.core.beliefs import filter_beliefs, imagine_path
from wmplan.data.replay import Replay, end_to_end
from wmplan.models.latent.model import Latent
from wmplan.training.learner import Learner, as_params

KEY = jax.random.key(0)


class Late(LineEnv):
    """An action takes effect one step late, which the observation does not show."""

    def reset(self, *, seed=None, options=None):
        self.pending = np.zeros(1)
        return super().reset(seed=seed)

    def step(self, action):
        due = self.pending
        self.pending = np.array(action)
        return super().step(due)


@cache
def trained(memory):
    episodes = play(Late, range(100), 8, agent=Random(LINE.actions))
    replay = Replay(LINE, 2000)
    replay.add(end_to_end(episodes))
    scales = moments_of(*episodes).scales()
    model = Latent(LINE, hidden=16, memory=memory)
    learner = Learner(model, None, 2e-3, 50)
    batches = replay.sample(np.random.default_rng(0), (600, 32), 8)
    state, *_ = learner.update(learner.init(KEY), scales, batches, KEY)
    return model, as_params(state.average, scales)


@pytest.mark.parametrize(("memory", "is_right"), [(4, True), (0, False)])
def test_only_with_its_latent_does_it_forecast_an_action_that_is_still_on_its_way(memory, is_right):
    model, params = trained(memory)
    belief, _ = filter_beliefs(
        model, params, model.initial(params), jnp.array([[0.0], [0.8]]), jnp.zeros((2, 1))
    )
    beliefs = imagine_path(model, params, belief, jnp.array([[-0.5], [0.0], [0.0]]), None)
    assert np.allclose(model.decode(params, beliefs)[:, 0], [0.8, 0.3, 0.3], atol=0.1) == is_right


def test_the_critic_reads_where_the_model_says_that_the_action_leads():
    model, params = trained(4)
    agent = QActorCritic(ActorConfig(gradient="q"), model, LINE.actions, 0.9)
    action = jnp.array([0.5])
    belief, _ = filter_beliefs(
        model, params, model.initial(params), jnp.array([[0.0], [0.8]]), jnp.zeros((2, 1))
    )
    now, later = jnp.split(agent.critic_inputs(params, belief, action), 2)
    np.testing.assert_allclose(now, model.features(params, belief))
    np.testing.assert_allclose(
        later, model.features(params, model.imagine(params, belief, action, None)), 1e-5
    )
    assert not np.allclose(now, later, atol=0.05)
