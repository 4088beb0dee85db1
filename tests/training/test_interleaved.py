import itertools

import chex
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Counter, Line

from wmplan.agents.mpc import Mpc
from wmplan.agents.objective import Objective
from wmplan.envs.gym.vector import GymVectorEnv
from wmplan.rollout.controller import Controller
from wmplan.rollout.lockstep import Lockstep
from wmplan.runs.checkpoints import Checkpoints
from wmplan.runs.folder import RunFolder
from wmplan.runs.snapshots import Snapshots
from wmplan.training.config import TrainConfig
from wmplan.training.interleaved import Interleaved
from wmplan.training.learner import Learner
from wmplan.training.loop import Trainer


class Tally(Line):
    """Its weight rises with each update. Its belief counts rows, and an update adds 100 to that count."""

    starts_from_beliefs = True

    def init(self, key):
        return jnp.zeros(())

    def initial(self, params):
        return jnp.zeros(1)

    def observe(self, params, belief, action, obs, key):
        return belief + 1

    def loss_from(self, params, start, batch, key):
        beliefs = batch.time_first().obs + 101
        return {"rise": -params.weights, "start": start.mean(), "action": batch.action.mean()}, beliefs


class ActsOnWeight(Mpc):
    def act(self, params, carry, obs, key):
        action = params.weights[None]
        belief = self.model.observe(params, carry.belief, carry.action, obs, None)
        return carry._replace(belief=belief, action=action), action[None]


class Stateless:
    def initial(self):
        return None


class Uneven(Counter):
    def reset(self, *, seed=None, options=None):
        self.length = 9 + seed % 5
        return super().reset(seed=seed)


def trainer(envs=None, repeat=1, **options):
    envs = envs or GymVectorEnv(Uneven, 2)
    model = Tally()
    settings = {"env_steps": 100, "random_steps": 1, "round_steps": 14, "updates_per_step": 0.5}
    config = TrainConfig(**settings | {"batch": 2, "window": 3} | options)
    controller = Controller(ActsOnWeight(model, Stateless(), Objective(), envs.spec.actions))
    learner = Learner(model, None, 1e-2, 1, warm_up=1)
    collector = Interleaved(config, Lockstep(envs, repeat, 0), controller, learner.param_shapes(envs.spec))
    return Trainer(config, envs.spec, 0, learner, collector, collector.replay)


def finish(trainer):
    rows = []
    while not trainer.finished:
        rows.append(trainer.round())
    return rows


def saved(trainer, folder):
    Checkpoints(folder).save(1, trainer.trees(), trainer.record(), 1)
    return Checkpoints(folder).latest()


def test_the_untrained_agent_starts_and_then_every_step_has_newer_weights():
    job = trainer(GymVectorEnv(lambda: Counter(99), 2))
    rows = finish(job)
    # Six windows of four rows take six rows of each env: a reset and five steps.
    assert (rows[0]["env_steps"], rows[0]["updates"]) == (10, 0)
    assert [row["updates"] for row in rows] == [(row["agent_steps"] - 10) / 2 for row in rows]
    actions = job.trees()["replay"].action[:51, 0]
    assert not actions[:8].any()
    assert (np.diff(actions[7:]) > 0).all()


def test_beliefs_are_stored_while_acting_and_refreshed_by_updates():
    job = trainer()
    rows = finish(job)
    trees = job.trees()
    added = trees["beliefs"][..., 0].T.ravel() - trees["replay"].obs[:, 0]
    assert set(added) == {1, 101}
    assert (added == 101).mean() > 0.7
    assert max(row["loss"].get("start", 0) for row in rows) > 50
    assert {row["train_return"] for row in rows} <= {None, *np.arange(9, 13.5, 0.5)}
    assert rows[-1]["episodes"] == trees["replay"].continues.tolist().count(0) > 6
    assert job.moments.reward.seen == rows[-1]["agent_steps"]


@pytest.mark.parametrize("replay_rows", [1000, 20])
def test_resuming_in_the_middle_of_episodes_is_exact(replay_rows, tmp_path):
    whole, stopped, resumed = (trainer(replay_rows=replay_rows) for _ in range(3))
    rows = [stopped.round() for _ in range(4)]
    assert stopped.trees()["trace"].length.any()
    resumed.restore(saved(stopped, tmp_path))
    assert rows + finish(resumed) == finish(whole)
    assert not resumed.collector.warnings
    chex.assert_trees_all_equal(resumed.trees(), whole.trees())


def test_snapshots_follow_the_updates_and_change_nothing(tmp_path):
    plain, keeping = (trainer(updates_per_step=1.5) for _ in range(2))
    keeping.snapshots = Snapshots(RunFolder(tmp_path))
    assert finish(keeping) == finish(plain)
    chex.assert_trees_all_equal(keeping.trees(), plain.trees())
    assert keeping.snapshots.updates() == [21, 42, 60, 81, 102, 120]  # they come in threes


def test_the_budget_is_spent_exactly_and_can_then_be_raised(tmp_path):
    short, longer = (trainer(GymVectorEnv(Uneven, 3), 2, env_steps=steps) for steps in (47, 90))
    before = len(Counter.seeds_stepped)
    assert finish(short)[-1]["env_steps"] == 47 == len(Counter.seeds_stepped) - before
    longer.restore(saved(short, tmp_path))
    assert finish(longer)[-1]["env_steps"] == 90
    assert not longer.collector.warnings


def test_an_env_that_does_not_repeat_is_named_and_its_episodes_start_again(tmp_path):
    class Drifting(Counter):
        calls = itertools.count()

        def observe(self):
            return np.float32([next(self.calls)])

    stopped, resumed = (trainer(GymVectorEnv(lambda: Drifting(30), 2)) for _ in range(2))
    stopped.round()
    resumed.restore(saved(stopped, tmp_path))
    assert "did not repeat" in resumed.collector.warnings[0]
    assert {row["train_return"] for row in finish(resumed)} == {None, 30}
    assert np.flatnonzero(resumed.trees()["replay"].first)[:2].tolist() == [0, 6]


def test_the_step_that_diverged_is_counted_and_not_stored():
    class Unstable(GymVectorEnv):
        def _step(self, slot, action):
            step = super()._step(slot, action)
            is_bad = self.envs[slot].seed == 3 and self.envs[slot].t == 4
            return step._replace(obs=np.float32([np.nan]), diverged=True) if is_bad else step

    job = trainer(Unstable(Uneven, 2))
    assert finish(job)[-1]["diverged_episodes"] == 1
    assert np.isfinite(job.trees()["replay"].obs).all()
    assert np.isfinite(job.moments.obs.mean).all()
