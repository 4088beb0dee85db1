import jax.numpy as jnp
import numpy as np
import pytest
from toys import LINE, Constant, Counter, Line

from wmplan.core.errors import RunError
from wmplan.envs.gym.vector import GymVectorEnv
from wmplan.rollout.controller import Controller
from wmplan.rollout.host import HostDriver
from wmplan.training.learner import Learner
from wmplan.training.trainer import TrainConfig, Trainer


class Fitted(Line):
    def init(self, key):
        return jnp.ones(())

    def loss(self, params, batch, key):
        return {"steady": params.weights**2, "fragile": 0 * jnp.log(params.weights - self.end)}


def trainer(envs, fails_below=-9.0):
    driver = HostDriver(envs, Controller(Constant()))
    config = TrainConfig(env_steps=90, random_steps=30, round_steps=30, updates_per_step=1)
    return Trainer(config, Learner(Fitted(end=fails_below), None, 0.05, 10), LINE, 0, driver, driver)


def finish(trainer):
    rows = []
    while not trainer.finished:
        rows.append(trainer.round())
    return rows


def test_many_envs_do_not_spend_the_budget_in_one_round():
    many, one = (finish(trainer(GymVectorEnv(Counter, envs))) for envs in (64, 1))
    assert len(many) == 4 and many[:-1] == one[:-1]  # only the end of the budget cuts episodes differently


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
