"""The actor and critic, in a model whose values can be worked out by hand."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import LINE, UNIT

from wmplan.agents.actor_critic import ActorConfig, ActorCritic
from wmplan.agents.objective import Objective
from wmplan.agents.q_actor_critic import QActorCritic, make_actor_critic
from wmplan.agents.returns import lambda_returns
from wmplan.config.loading import load_config
from wmplan.core.episode import Batch
from wmplan.core.errors import InputError
from wmplan.core.protocols import Outcome
from wmplan.core.spec import Actions
from wmplan.training.actor_losses import Running
from wmplan.training.imagination import Imagination
from wmplan.training.learner import Learner, as_params
from wmplan.training.optimisers import laprop
from wmplan.training.q_learning import QLearning

KEY = jax.random.key(0)


class Bandit:
    """The belief is the last action. It pays 1, less the squared distance from `best`."""

    def __init__(self, best, continues=1.0):
        self.best, self.continues, self.feature_size = np.float32(best), continues, len(best) + 1

    def init(self, key):
        return {"unused": jnp.zeros(1)}

    def features(self, params, belief):
        return jnp.concatenate([belief, jnp.ones_like(belief[..., :1])], -1)

    def imagine(self, params, belief, action, key):
        return action

    def decode(self, params, belief):
        return belief

    def predict(self, params, belief):
        reward = 1 - ((belief - self.best) ** 2).sum(-1)
        return Outcome(reward, continues=jnp.full_like(reward, self.continues))

    def loss_and_beliefs(self, params, batch, key):
        return {}, batch.time_first().action


def windows(shape, actions, first=False, reward=0.0):
    zeros = np.zeros(shape, np.float32)
    action = np.zeros((*shape, actions), np.float32)
    return Batch(action, action, zeros + reward, zeros, zeros + np.nan, zeros + 1, (zeros + first) > 0)


def test_lambda_returns():
    rewards, values = jnp.array([[1.0], [2], [4]]), jnp.array([[10.0], [20], [40]])
    discounts = jnp.full((3, 1), 0.5)
    assert lambda_returns(rewards, discounts, values, 0.0).ravel().tolist() == [6, 12, 24]
    assert lambda_returns(rewards, discounts, values, 1.0).ravel().tolist() == [8, 14, 24]
    assert lambda_returns(rewards, discounts, values, 0.5).ravel().tolist() == [6.75, 13, 24]
    assert lambda_returns(rewards, discounts.at[1].set(0), values, 1.0).ravel().tolist() == [2, 2, 24]


@pytest.mark.parametrize(
    ("gradient", "value", "actions", "best"),
    [
        ("dynamics", "scaled", LINE.actions, [0.5]),
        ("reinforce", "two-hot", Actions(3, discrete=True), [0, 0, 1]),
    ],
)
def test_the_actor_finds_the_best_action_and_the_critic_discounts_once(gradient, value, actions, best):
    config = ActorConfig(
        hidden=16, depth=1, value=value, gradient=gradient, horizon=3, slow_rate=0.2, replay_weight=0
    )
    model = Bandit(best, continues=0.8)
    agent = ActorCritic(config, model, actions, 0.75)
    learner = Learner(model, None, 3e-2, 20, Imagination(agent, Objective(discount=0.75)))
    state, *_ = learner.update(learner.init(KEY), UNIT.scales, windows((500, 16, 2), len(best)), KEY)
    params, start = as_params(state.average, UNIT.scales), jnp.zeros(len(best))
    np.testing.assert_allclose(
        jax.jit(agent.plan, static_argnums=2)(params, start, 2, None), [best] * 2, atol=0.05
    )
    # A reward of 1 on each arrival, of which the next takes place with a weight of 0.75 x 0.8.
    assert jax.jit(agent.value)(params, model.features(params, start)) == pytest.approx(1 / 0.4, abs=0.15)
    assert 2 < state.running.return_range[0] <= state.running.return_range[1] < 2.7


@pytest.mark.parametrize(
    ("value", "actions", "best"),
    [
        ("scaled", LINE.actions, [0.5]),
        ("symlog", LINE.actions, [0.5]),
        ("two-hot", Actions(3, discrete=True), [0, 0, 1]),
    ],
)
def test_q_learning_finds_the_best_action_from_random_steps_in_a_wrong_model(value, actions, best):
    config = ActorConfig(hidden=32, depth=1, value=value, gradient="q", trace_decay=0, slow_rate=0.2)
    model, shape = Bandit(-np.float32(best)), (900, 32, 3)
    drawn = np.random.default_rng(0).uniform(-1, 1, (*shape, len(best)))
    taken = np.float32(np.eye(3)[drawn.argmax(-1)] if actions.discrete else drawn)
    batches = windows(shape, len(best), reward=1 - ((taken - np.float32(best)) ** 2).sum(-1))
    batches = batches._replace(action=taken, continues=0.8 * batches.continues)
    agent = QActorCritic(config, model, actions, 0.75)
    learner = Learner(model, None, 1e-2, 50, QLearning(agent, Objective(discount=0.75)))
    state, *_ = learner.update(learner.init(KEY), UNIT.scales, batches, KEY)
    params, start = as_params(state.average, UNIT.scales), jnp.zeros(len(best))
    np.testing.assert_allclose(
        jax.jit(agent.plan, static_argnums=2)(params, start, 1, None), [best], atol=0.1
    )
    assert jax.jit(agent.belief_value)(params, start) == pytest.approx(1 / 0.4, abs=0.2)


def untrained_losses(kind, **options):
    """From a batch to its loss terms. The untrained critic gives 0, so its loss grows with the returns."""
    gradient = "reinforce" if kind is Imagination else "q"
    config = ActorConfig(hidden=4, depth=1, value="scaled", gradient=gradient, **options)
    agent = make_actor_critic(config, Bandit([0.0]), LINE.actions, 0.9)
    weights = jax.jit(agent.init)(KEY)
    params = as_params(weights | {"model": None}, UNIT.scales)
    running = Running(weights["value"], jnp.zeros(2))
    loss = jax.jit(kind(agent, Objective()).loss)
    return lambda batch: loss(params, running, batch.time_first().action, batch, KEY)[0]


def value_loss(kind, batch, **options):
    return float(untrained_losses(kind, **options)(batch)["value"])


@pytest.mark.parametrize(("change", "bonus"), [(1.9, 0), (-2 * np.e**0.5, 1), (100, 2)])
def test_the_change_bonus_pays_real_steps_for_a_change_of_over_twice_the_usual(change, bonus):
    batch = windows((1, 2), 1, reward=0.5)._replace(obs=np.float32([[[3], [3 + change]]]))
    paid = batch._replace(reward=batch.reward * (1 + 3 * bonus))
    with_bonus = value_loss(QLearning, batch, change_bonus=3)
    assert with_bonus == pytest.approx(value_loss(QLearning, paid), rel=1e-4)


@pytest.mark.parametrize(("levels", "is_paid"), [([3, 3, 3, 9], True), ([3, 4, 3, 9], False)])
def test_the_bonus_for_objects_pays_only_for_a_channel_that_is_often_at_rest(levels, is_paid):
    batch = windows((1, 4), 1, reward=0.5)._replace(obs=np.float32(levels)[None, :, None])
    plain, with_bonus = (value_loss(QLearning, batch, change_bonus=x, objects_only=True) for x in (0, 3))
    assert (with_bonus > 1.1 * plain) if is_paid else (with_bonus == pytest.approx(plain))


@pytest.mark.parametrize("kind", [Imagination, QLearning])
@pytest.mark.parametrize(("rewards", "is_paid"), [([0, 0, 0], True), ([0, 0, 1], False)])
def test_the_distance_bonus_is_paid_only_while_the_rewards_are_all_the_same(kind, rewards, is_paid):
    batch = windows((8, 3), 1, reward=np.float32(rewards))
    batch = batch._replace(obs=batch.obs + 1)
    plain, with_bonus = (value_loss(kind, batch, distance_bonus=x, horizon=2) for x in (0, 5))
    assert (with_bonus > 1.1 * plain) if is_paid else (with_bonus == pytest.approx(plain))


@pytest.mark.parametrize("gradient", ["dynamics", "reinforce"])
def test_the_change_bonus_is_refused_without_real_steps_to_pay(gradient):
    with pytest.raises(InputError, match=r"set actor\.change_bonus=0"):
        load_config("smoke", {"actor.gradient": gradient, "actor.change_bonus": 1})


def test_a_replayed_return_stops_at_the_end_of_its_episode():
    losses = untrained_losses(Imagination, horizon=1)

    def loss(reward):
        return losses(windows((1, 5), 1, first=np.arange(5) == 3, reward=reward))["replayed_value"]

    assert [row for row in range(5) if loss(np.eye(5)[row]) != loss(np.zeros(5))] == [1, 2, 4]


def test_laprop_warms_up_and_steps_by_the_learning_rate_whatever_the_gradient():
    optimiser, weights = laprop(0.1, warm_up=2), jnp.ones(2)
    state, steps = optimiser.init(weights), []
    for _ in range(4):
        step, state = jax.jit(optimiser.update)(jnp.array([1e4, -1e-2]), state, weights)
        steps.append(step)
    np.testing.assert_allclose(steps, np.outer([0, 0.05, 0.1, 0.1], [-1, 1]), rtol=1e-3)


def test_early_entropy_fades_to_nothing():
    batch = windows((1, 2), 1)

    def actor_loss(updates, **options):
        kind = partial(QLearning, updates=updates)
        return float(untrained_losses(kind, **options)(batch)["actor"])

    usual = actor_loss(0)
    added = [actor_loss(updates, early_entropy=1.0) - usual for updates in (0, 30_000, 90_000)]
    assert added[0] < -1
    assert added[1:] == pytest.approx([added[0] / 2, 0], abs=1e-5)
