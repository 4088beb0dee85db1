"""A seed and the actions have to fix an episode. An env is made to comply, or is refused."""

import random
import sys
from contextlib import closing
from itertools import count
from typing import ClassVar

import gymnasium
import numpy as np
import pytest
import toys
from gymnasium import spaces, wrappers

import wmplan
from wmplan.config.loading import load_env_config
from wmplan.envs.registry import make_environment
from wmplan.rollout.script import play_scripts

UNSEEDED = "a source that the seed does not reach"
CARRIED_OVER = "carries over a reset"


class Drift(gymnasium.Env):
    """Ten steps from a drawn start, paid by the position. Subclasses change where its numbers come from."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Box(-1, 1, (1,))
    steps_taken = 0  # shared by all copies

    def start(self):
        return self.np_random.normal()

    def noise(self):
        return 0.0

    def observe(self):
        return np.float32([self.x])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        self.x = self.start()
        return self.observe(), {}

    def step(self, action):
        Drift.steps_taken += 1
        self.t += 1
        self.x += float(action[0]) + self.noise()
        return self.observe(), self.x, False, self.t == 10, {}


def drift(**members):
    return type("Changed", (Drift,), members)


def fresh():
    return np.random.default_rng()


class KeepsItsGenerator(Drift):
    def __init__(self):
        self.generator = np.random.default_rng(3)

    def start(self):
        return self.generator.integers(2)


class AlternatesStarts(Drift):
    def __init__(self):
        self.episodes = count()

    def start(self):
        return next(self.episodes) % 2


class DrawsItsLayoutOnce(Drift):
    def __init__(self):
        self.layout = np.random.normal()

    def start(self):
        return self.layout


class SharesItsGenerator(Drift):
    shared: ClassVar = {}

    def start(self):
        self.shared["generator"] = self.np_random
        return 0.0

    def noise(self):
        return self.shared["generator"].normal()


class PaysAnUnseededPrizeAtTheEnd(Drift):
    def step(self, action):
        obs, _, _, over, info = super().step(action)
        return obs, fresh().normal() * over, False, over, info


class SeedsTheGlobalGenerator(Drift):
    def reset(self, *, seed=None, options=None):
        np.random.seed(seed)
        return super().reset(seed=seed)

    def noise(self):
        return np.random.normal()


def frozen_normalisation():
    env = wrappers.NormalizeObservation(Drift())
    env.update_running_mean = False
    return env


@pytest.fixture
def environment_of(monkeypatch):
    def make(factory, **settings):
        monkeypatch.setattr(toys, "Mine", factory, raising=False)
        return make_environment(load_env_config({"id": "toys:Mine", "num_envs": 3} | settings))

    return make


def rewards_of(environment, seeds):
    """[seed step] under zero actions."""
    with closing(environment.make_envs()) as envs:
        played = play_scripts(envs, [(seed, np.zeros((10, 1))) for seed in seeds], 1)
        return np.array([[step.reward for step in steps[1:]] for steps in played])


REFUSED = {
    "own generator with two starts": (KeepsItsGenerator, CARRIED_OVER),
    "starts in turn": (AlternatesStarts, CARRIED_OVER),
    "generator shared by copies": (SharesItsGenerator, CARRIED_OVER),
    "normalised observations": (lambda: wrappers.NormalizeObservation(Drift()), CARRIED_OVER),
    "clipped normalised rewards": (
        lambda: wrappers.ClipReward(wrappers.NormalizeReward(Drift()), -5, 5),
        CARRIED_OVER,
    ),
    "unseeded start": (drift(start=lambda self: fresh().normal()), UNSEEDED),
    "unseeded late noise": (drift(noise=lambda self: fresh().normal() * (self.t > 7)), f"step 8.*{UNSEEDED}"),
    "unseeded hidden prize": (PaysAnUnseededPrizeAtTheEnd, f"reward at step 10.*{UNSEEDED}"),
    "layout drawn by the constructor": (DrawsItsLayoutOnce, UNSEEDED),
}


@pytest.mark.parametrize(("factory", "cause"), REFUSED.values(), ids=REFUSED)
def test_an_env_that_its_seed_does_not_fix_is_refused(environment_of, factory, cause):
    with pytest.raises(wmplan.InputError, match=cause):
        environment_of(factory)


ACCEPTED = {
    "one start": (drift(start=lambda self: 0.0), 1),
    "two starts": (drift(start=lambda self: self.np_random.integers(2)), 2),
    "hidden start": (drift(observe=lambda self: np.zeros(1)), 20),
    "seeded noise": (drift(noise=lambda self: self.np_random.normal()), 20),
    "frozen normalisation": (frozen_normalisation, 20),
    "np.random": (drift(start=lambda self: np.random.normal(), noise=lambda self: np.random.normal()), 20),
    "np.random, seeded in reset": (SeedsTheGlobalGenerator, 20),
    "random": (drift(start=lambda self: random.random(), noise=lambda self: random.gauss()), 20),
}


@pytest.mark.parametrize(("factory", "distinct"), ACCEPTED.values(), ids=ACCEPTED)
def test_an_env_that_passes_replays_in_any_order(environment_of, factory, distinct):
    environment = environment_of(factory)
    rewards = rewards_of(environment, range(20))
    np.testing.assert_array_equal(rewards_of(environment, range(20)[::-1])[::-1], rewards)
    assert len(np.unique(rewards, axis=0)) == distinct


def test_the_callers_global_generators_are_left_alone(environment_of):
    def draws_after(work):
        np.random.seed(1)
        random.seed(1)
        work()
        return np.random.uniform(), random.random()

    factory = drift(noise=lambda self: np.random.uniform() + random.random())
    assert draws_after(lambda: environment_of(factory)) == draws_after(lambda: None)


def test_normalised_rewards_are_scored_in_the_envs_own(environment_of):
    expected = rewards_of(environment_of(Drift), range(5))
    environment = environment_of(lambda: wrappers.TimeLimit(wrappers.NormalizeReward(Drift()), 10))
    np.testing.assert_array_equal(rewards_of(environment, range(5)), expected)
    assert "NormalizeReward" in "".join(environment.notes.warnings)


def test_unseeded_images_are_refused(environment_of):
    members = {
        "observation_space": spaces.Box(0, 255, (2, 16, 16), np.uint8),
        "observe": lambda self: fresh().integers(256, size=(2, 16, 16), dtype=np.uint8),
    }
    with pytest.raises(wmplan.InputError, match="observation at the start"):
        environment_of(drift(**members), pixels=True)


def test_an_env_in_another_interpreter_is_probed_too():
    config = {"id": "remote_toys:Walk", "python": sys.executable, "kwargs": {"seeded": False}}
    with pytest.raises(wmplan.InputError, match=UNSEEDED):
        make_environment(load_env_config(config))


def test_the_probes_steps_are_counted(environment_of):
    before = Drift.steps_taken
    assert environment_of(Drift).notes.trial_steps == Drift.steps_taken - before == 2 * 12 * 10


def test_a_refused_run_writes_nothing(tmp_path):
    with pytest.raises(wmplan.InputError, match=CARRIED_OVER):
        wmplan.run("gym", tmp_path / "run", overrides={"env.id": KeepsItsGenerator}, quiet=True)
    assert not (tmp_path / "run").exists()
