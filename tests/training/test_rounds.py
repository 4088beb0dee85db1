import chex
import jax.numpy as jnp
import numpy as np
import pytest
from toys import LINE, Constant, Counter, Line, LineEnv, episode_of

from wmplan.agents.mpc import Mpc
from wmplan.agents.objective import Objective
from wmplan.core.errors import RunError
from wmplan.core.protocols import PlanSpace
from wmplan.data.replay import Replay
from wmplan.envs.gym.vector import GymVectorEnv
from wmplan.models import heads
from wmplan.planners.cem import Cem
from wmplan.rollout.controller import Controller
from wmplan.rollout.host import HostDriver
from wmplan.training.collector import Counts
from wmplan.training.config import TrainConfig
from wmplan.training.learner import Learner
from wmplan.training.loop import Trainer
from wmplan.training.rounds import Rounds


class Fitted(Line):
    def init(self, key):
        return jnp.ones(())

    def loss(self, params, batch, key):
        return {"steady": params.weights**2, "fragile": 0 * jnp.log(params.weights - self.end)}


def in_rounds(config, model, driver):
    replay = Replay(LINE, config.capacity)
    rounds = Rounds(config, 0, driver, driver, replay)
    return Trainer(config, LINE, 0, Learner(model, None, 0.05, 10), rounds, replay)


def trainer(envs, fails_below=-9.0):
    driver = HostDriver(envs, Controller(Constant()))
    config = TrainConfig(env_steps=90, random_steps=30, round_steps=30, updates_per_step=1)
    return in_rounds(config, Fitted(end=fails_below), driver)


def finish(trainer):
    rows = []
    while not trainer.finished:
        rows.append(trainer.round())
    return rows


def test_many_envs_do_not_spend_the_budget_in_one_round():
    many, one = (finish(trainer(GymVectorEnv(Counter, envs))) for envs in (64, 1))
    assert len(many) == 4
    assert many[:-1] == one[:-1]  # only the end of the budget cuts episodes differently


def test_short_episodes_grow_with_the_steps_taken_and_are_not_terminal():
    driver = HostDriver(GymVectorEnv(lambda: Counter(30), 1), Controller(Constant()))
    config = TrainConfig(env_steps=150, random_steps=10, round_steps=10, short_episodes=0.5)
    job = in_rounds(config, Fitted(end=-9.0), driver)
    rows = finish(job)
    assert np.diff([0, *(row["env_steps"] for row in rows)]).tolist() == [10, 10, 10, 10, 20, 30, 30, 30]
    assert [row["train_return"] for row in rows] == [None] * 5 + [30] * 3
    assert (job.replay.rows().continues == 0).sum() == 3


def test_a_nan_loss_names_its_term():
    with pytest.raises(RunError, match=r"loss \(fragile\) became NaN"):
        finish(trainer(GymVectorEnv(Counter, 2), fails_below=0.5))


def test_a_diverged_episode_is_counted_and_not_trained_on():
    class Unstable(GymVectorEnv):
        def _step(self, slot, action):
            step = super()._step(slot, action)
            return (
                step._replace(obs=np.float32([np.nan]), diverged=True) if self.envs[slot].seed == 4 else step
            )

    job = trainer(Unstable(Counter, 2))
    last = finish(job)[-1]
    assert (last["diverged_episodes"], last["env_steps"]) == (1, 90)
    assert np.isfinite(job.replay.rows().obs).all()
    assert job.replay.rows().first.sum() == last["episodes"] - 1


@pytest.mark.parametrize(("reckless", "expected"), [(0.0, 0), (0.3, 3), (1.0, 10)])
def test_the_reckless_share_of_episodes_is_planned_without_collisions(reckless, expected):
    class Driver:
        def play(self, params, seeds, **limits):
            outcome = heads.outcome(params.scales, jnp.zeros(heads.SIZE))
            for seed in seeds:
                predicted[seed] = bool(outcome.cost > 0), bool(jnp.isfinite(outcome.clearance))
                yield episode

    predicted = {}
    episode = episode_of(np.arange(51))
    episode.rows.cost[:] = 1
    episode.rows.clearance[:] = 0.5
    config = TrainConfig(random_steps=10, round_steps=500, reckless=reckless)
    job = in_rounds(config, Fitted(), Driver())
    job.moments = job.moments.add(episode)
    job.counts.updates = 1
    job.round()
    assert list(predicted.values()) == [(False, False)] * expected + [(True, True)] * (10 - expected)


@pytest.mark.parametrize("share", [0.25, 0.75])
def test_rounds_of_one_episode_keep_the_reckless_share(share):
    class Driver:
        def play(self, params, seeds, **limits):
            ignores_risk.append(not params.scales.has_cost)
            yield episode

    ignores_risk = []
    episode = episode_of(np.arange(51))
    episode.rows.cost[:] = 1
    job = in_rounds(TrainConfig(random_steps=10, round_steps=50, reckless=share), Fitted(), Driver())
    job.moments = job.moments.add(episode)
    params = job.params
    for done in range(200):
        job.collector.collect(params, Counts(50 * done, updates=1, episodes=done, episode_steps=50))
    assert len(ignores_risk) == 200
    assert np.mean(ignores_risk) == pytest.approx(share, abs=0.1)


def test_new_weights_retrace_neither_the_decision_nor_the_update(monkeypatch):
    chex.clear_trace_counter()
    monkeypatch.setattr(Controller, "_decide", chex.assert_max_traces(Controller._decide, n=1))
    monkeypatch.setattr(Learner, "_update", chex.assert_max_traces(Learner._update, n=1))
    model = Fitted(end=-9.0)
    controller = Controller(Mpc(model, Cem(PlanSpace(2, 1, 6)), Objective(), LINE.actions))
    driver = HostDriver(GymVectorEnv(LineEnv, 1), controller)
    config = TrainConfig(env_steps=120, random_steps=30, round_steps=30, updates_per_step=1)
    job = in_rounds(config, model, driver)
    weights = set()
    while not job.finished:
        weights.add(float(job.params.weights))
        job.round()
    assert len(weights) > 2
