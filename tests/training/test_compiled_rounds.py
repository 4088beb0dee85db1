from concurrent.futures import ThreadPoolExecutor
from functools import cache

import jax
import numpy as np
import pytest

from wmplan.config.loading import load_config
from wmplan.data.device_replay import DeviceReplay
from wmplan.data.replay import Replay
from wmplan.envs.registry import make_environment
from wmplan.experiment import assembly
from wmplan.experiment.components import Components
from wmplan.rollout.device import DeviceDriver
from wmplan.training.compiled_rounds import CompiledRounds
from wmplan.training.loop import Trainer
from wmplan.training.rounds import Rounds
from wmplan.training.together import Barrier

# Some episodes end early and some diverge. Replay wraps around, and the budget cuts the last round.
SETTINGS = {
    "env": {"id": "jax_toys:Track", "action_repeat": 2, "kwargs": {"noise": 0.3, "floor": 1.5}},
    "preset": "ensemble-cem",
    "models.ensemble": {"members": 2, "hidden": 8, "layers": 1},
    "agent": {"planner": "shooting", "horizon": 2, "budget": 16},
    "train": {
        "env_steps": 301,
        "random_steps": 60,
        "round_steps": 60,
        "updates_per_step": 1,
        "batch": 4,
        "window": 3,
        "replay_rows": 90,
        "reckless": 0.4,
        "elite_replay": 0.25,
    },
}


@cache
def parts():
    config = assembly.resolve(load_config("smoke", SETTINGS))
    return config.train, Components(config, make_environment(config.env))


class FixedRounds(Rounds):
    """The same episodes as a compiled round has, with replay and updates driven from the host."""

    def collect(self, params, counts):
        if counts.updates:
            counts.episode_steps = 12
        return super().collect(params, counts)


def trainer_of(seed, compiled=True, share=lambda program: program):
    train, components = parts()
    spec = components.environment.spec
    replay = (DeviceReplay if compiled else Replay)(spec, train.capacity, train.elite_replay)
    given = train, seed, components.random.device, components.collecting.device, replay
    program = components.round
    rounds = CompiledRounds(*given, program, share(program.run)) if compiled else FixedRounds(*given)
    trainer = Trainer(train, spec, seed, components.learner, rounds, replay)
    trainer.update = share(trainer.update)
    return trainer


def finished(trainer, env_steps=301):
    rows = []
    while trainer.progress < env_steps:
        rows.append(trainer.round())
    return rows, jax.device_get(trainer.trees())


def assert_alike(ours, theirs):
    for leaves in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(*leaves, atol=2e-4, rtol=2e-4)


def test_a_compiled_round_does_what_the_host_would():
    trainer = trainer_of(0)
    # Up to the last round, where the host would give the budget's rest to the reckless episodes first.
    rows, trees = ours = finished(trainer, 240)
    assert_alike(ours, finished(trainer_of(0, compiled=False), 240))
    assert finished(trainer)[0][-1]["env_steps"] == 301
    assert rows[-1]["diverged_episodes"] > rows[1]["diverged_episodes"]
    assert len(trees["replay"].first) == 90


def test_a_round_is_one_call_that_never_leaves_the_device(monkeypatch):
    trainer = trainer_of(0)
    while not trainer.counts.updates:
        trainer.round()
    calls = []
    run = trainer.collector.run

    def watched(*arguments):
        calls.append(str(run.trace(*arguments).jaxpr))
        with jax.transfer_guard("disallow"):
            return run(*arguments)

    trainer.collector.run = watched
    trainer.update = None
    monkeypatch.setattr(DeviceDriver, "play", None)
    monkeypatch.setattr(DeviceReplay, "add", None)
    before = trainer.counts.updates, trainer.replay.added
    trainer.round()
    [program] = calls
    assert "callback" not in program
    assert trainer.counts.updates > before[0]
    assert trainer.replay.added > before[1]


def test_seeds_in_one_program_train_as_they_would_alone():
    barrier = Barrier(2)

    def together(seed):
        with barrier.join(seed) as share:
            return finished(trainer_of(seed, share=share))

    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(together, [0, 1]))
    for seed, result in enumerate(results):
        assert_alike(result, finished(trainer_of(seed)))
    with pytest.raises(AssertionError):
        assert_alike(results[0][1]["weights"], results[1][1]["weights"])
