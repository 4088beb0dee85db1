"""Every model kind must learn a small system whose right answers are known."""

from dataclasses import replace
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import LINE, SEARCHES, LineEnv, moments_of, play

from wmplan import registry
from wmplan.agents.mpc import Mpc
from wmplan.agents.objective import Objective
from wmplan.agents.random import Random
from wmplan.core.beliefs import imagine_path, predict_path
from wmplan.core.protocols import PlanSpace
from wmplan.data.replay import Replay, episode_rows
from wmplan.training.learner import Learner, as_params

KINDS = {
    "rssm": {"deter": 8, "hidden": 24, "head_hidden": 24},
    "ensemble": {"hidden": 24},
    "jepa": {"hidden": 24},
    "hybrid": {"hidden": 24, "regions": 4},
    "tdmpc": {"hidden": 48, "latent": 32},
    "latent": {"hidden": 32, "memory": 2, "regions": 4},
}
KEY = jax.random.key(0)


class Ledge(LineEnv):
    """Collides above 1, flagged and nothing more, and ends below -1."""

    def step(self, action):
        obs, reward, _, truncated, _ = super().step(action)
        return obs, reward, self.x < -1, truncated, {"collision": self.x > 1}


@cache
def trained(kind):
    episodes = play(Ledge, range(150), 8, agent=Random(LINE.actions))
    replay, scales = Replay(LINE, 2000), moments_of(*episodes).scales()
    for episode in episodes:
        replay.add(episode_rows(episode))
    model = registry.find("model", kind)(LINE, **KINDS[kind])
    learner = Learner(model, None, 2e-3 if kind == "latent" else 1e-2, 50)
    state, *_ = learner.update(
        learner.init(KEY), scales, replay.sample(np.random.default_rng(0), (900, 32), 6), KEY
    )
    return model, as_params(state.average, scales), replay


def rollout(kind, start, actions, key=None):
    model, params, _ = trained(kind)
    belief = model.observe(params, model.initial(params), jnp.zeros(1), jnp.array([start]), None)
    beliefs = imagine_path(model, params, belief, jnp.array(actions)[:, None], key)
    return jax.vmap(model.decode, (None, 0))(params, beliefs)[:, 0], predict_path(model, params, beliefs)


@pytest.mark.parametrize("kind", KINDS)
def test_learns_dynamics_reward_collision_and_ending(kind):
    path, outcomes = rollout(kind, 0.0, [0.6, 0.8, -0.9, -1.0, -0.9])
    truth = [0.6, 1.4, 0.5, -0.5, -1.4]
    # The probe of tdmpc, and the contact mode of latent, have seen few steps from beyond the ledge.
    np.testing.assert_allclose(path, truth, atol=0.2 if kind in ("tdmpc", "latent") else 0.1)
    np.testing.assert_allclose(outcomes.reward, truth, atol=0.2)
    np.testing.assert_allclose(outcomes.continues, [1, 1, 1, 1, 0], atol=0.1)
    if kind in (
        "hybrid",
        "latent",
    ):  # testing a whole path, they cannot tell entering from leaving
        np.testing.assert_array_equal(outcomes.cost > 0.5, [0, 1, 1, 0, 0])
        assert outcomes.cost[np.array([0, 3, 4])].max() < 0.01
    else:
        np.testing.assert_allclose(outcomes.cost, [0, 1, 0, 0, 0], atol=0.1)
        first, second = (rollout(kind, 0.0, [0.5], jax.random.key(seed))[0] for seed in (0, 1))
        assert np.array_equal(first, second) == (kind == "tdmpc")  # which is deterministic


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_is_carried_across_a_reset(kind):
    """What comes after a reset adds the same to the loss, whatever came before it."""
    model, params, replay = trained(kind)
    batch = replay.sample(np.random.default_rng(0), (4,), 6)
    batch = batch._replace(first=np.tile(np.arange(6) == 3, (4, 1)))

    def loss(obs):
        terms = model.loss(params, batch._replace(obs=obs), KEY)
        terms.pop("collapse", None)  # jepa's guard is a statistic of the whole batch, on purpose
        return sum(terms.values())

    slope = jax.jit(jax.grad(loss))
    usual, changed = slope(batch.obs), slope(batch.obs + 0.5 * (np.arange(6) < 3)[:, None].astype(np.float32))
    np.testing.assert_allclose(changed[:, 3:], usual[:, 3:], atol=1e-6)
    assert not np.allclose(changed[:, :3], usual[:, :3], atol=1e-6)


@pytest.mark.parametrize("name", SEARCHES)
def test_every_planner_drives_the_ensemble_up_to_the_wall(name):
    model, params, _ = trained("ensemble")
    planner = registry.find("planner", name)(PlanSpace(2, 1, 240))
    (episode,) = play(Ledge, [0], agent=Mpc(model, planner, Objective(), LINE.actions), params=params)
    assert episode.rows.obs.max() <= 1
    assert episode.rows.obs[3:].mean() > 0.5


@pytest.mark.parametrize("weight", [0.0, 0.5])
def test_a_critic_trains_tdmpc_by_its_value_weight_and_the_probe_never_does(weight):
    model, params, replay = trained("tdmpc")
    model, batch = replace(model, value_weight=weight), replay.sample(np.random.default_rng(0), (4,), 3)

    def reached(term):
        def value(weights):
            terms, beliefs = model.loss_and_beliefs(params._replace(weights=weights), batch, KEY)
            return (terms | {"critic": (model.critic_features(params, beliefs) ** 2).sum()})[term]

        slopes = jax.jit(jax.grad(value))(params.weights)
        return {part for part, slope in slopes.items() if any(x.any() for x in jax.tree.leaves(slope))}

    assert reached("probe") == {"probe"}
    assert reached("critic") == ({"encoder", "norm", "trunk", "dynamics"} if weight else set())


def test_the_ensemble_distrusts_places_it_has_not_seen():
    assert rollout("ensemble", -15.0, [0.5])[1].penalty > 5 * rollout("ensemble", 0.0, [0.5])[1].penalty > 0
