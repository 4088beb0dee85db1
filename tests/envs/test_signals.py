"""When success counts, signals that the env seldom reports, and episodes that are all the same."""

from contextlib import closing
from functools import partial

import gymnasium
import msgspec
import numpy as np
import pytest
import toys
from gymnasium import spaces
from toys import UNIT, Constant, Counter, LineEnv

from wmplan.agents.random import Random
from wmplan.config.loading import load_env_config
from wmplan.core.spec import Spec
from wmplan.data.moments import Moments
from wmplan.envs.registry import make_environment
from wmplan.evaluation.comparison.paired import difference
from wmplan.evaluation.comparison.signals import with_signals_of
from wmplan.evaluation.utility.report import table
from wmplan.evaluation.utility.scores import record, summarise
from wmplan.rollout.controller import Controller
from wmplan.rollout.host import HostDriver
from wmplan.runs.migrations.environments import judged_as_stored

ARRIVED = {"is_success": True}


class GoalCounter(Counter):
    observation_space = spaces.Dict(dict.fromkeys(["achieved_goal", "desired_goal"], spaces.Box(0, 9, (1,))))

    def observe(self):
        return dict.fromkeys(self.observation_space, super().observe())


class Ditch(LineEnv):
    """Reports a fall and its price only on the steps that end in the ditch, to the left of -1."""

    def step(self, action):
        *result, _ = super().step(action)
        return *result, {"fell": True, "price": 3.0} if self.x < -1 else {}


@pytest.fixture
def environment_of(monkeypatch):
    def make(factory, **settings):
        monkeypatch.setattr(toys, "Mine", factory, raising=False)
        return make_environment(load_env_config({"id": "toys:Mine", "num_envs": 2} | settings))

    return make


def rows_of(environment, agent=Constant(), repeat=1, episodes=1):  # noqa: B008
    with closing(environment.make_envs()) as envs:
        played = HostDriver(envs, Controller(agent), repeat).play(UNIT, range(episodes))
        return record(played, (), Moments.empty(1), environment=environment).rows


@pytest.mark.parametrize("repeat", [1, 3])
@pytest.mark.parametrize(
    ("kind", "success_at", "judged"),
    [(Counter, "", 1), (Counter, "last", 0), (GoalCounter, "", 0), (GoalCounter, "any", 1)],
)
def test_an_agent_that_touches_the_goal_and_leaves(environment_of, kind, success_at, judged, repeat):
    """Under a repeat of 3, it touches and leaves within its last action."""
    environment = environment_of(partial(kind, 6, events={5: ARRIVED}), success_at=success_at)
    figures = summarise([rows_of(environment, repeat=repeat)])
    means = [figures[name]["mean"] for name in ("success", "success_any", "success_last")]
    assert means == [judged, 1, 0]
    shown = table({"agent": figures})
    assert dict(shown.rows)["success at the last step"].startswith("0.0%")
    assert f"Success counts at {'any' if judged else 'the last'} step" in shown.note


def test_an_agent_that_comes_back_to_the_goal_succeeds_from_its_first_arrival(environment_of):
    environment = environment_of(partial(GoalCounter, 6, events={1: ARRIVED, 4: ARRIVED, 6: ARRIVED}))
    [row] = rows_of(environment, repeat=3)
    assert (row["success"], row["success_last"], row["steps_to_success"]) == (1, 1, 1)


def test_a_flattened_goal_env_is_still_one(environment_of):
    environment = environment_of(lambda: gymnasium.wrappers.FlattenObservation(GoalCounter()))
    assert environment.spec.success_at == "last"


def test_a_maze_is_solved_on_arrival():
    pytest.importorskip("gymnasium_robotics")
    config = load_env_config({"id": "gym:gymnasium_robotics:PointMaze_UMaze-v3"})
    assert make_environment(config).spec.success_at == "any"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, "any"), ({"success_at": "last"}, "last"), ({"id": "metaworld:reach"}, "last")],
)
def test_a_run_stored_without_the_setting_keeps_its_meaning(environment_of, settings, expected):
    environment = environment_of(GoalCounter)
    stored = msgspec.to_builtins(environment.spec)
    del stored["success_at"]
    config = load_env_config({"id": "toys:Mine"} | settings)
    assert judged_as_stored(environment, config, msgspec.convert(stored, Spec)).spec.success_at == expected


@pytest.mark.parametrize(
    ("setting", "key", "figure"),
    [
        ("cost_key", "price", "cost"),
        ("collision_key", "fell", "collision"),
        ("success_key", "fell", "success"),
    ],
)
def test_a_rare_key_gives_zero_and_a_misspelt_one_nothing(environment_of, setting, key, figure):
    def measured(name):
        environment = environment_of(Ditch, **{setting: name})
        environment.notes.signals.clear()  # as if nothing had met the key by chance
        return rows_of(environment, Constant(1.0))[0].get(figure)

    assert measured(key) == 0
    assert measured(key + "s") is None


def test_an_agent_without_a_cost_has_zero_beside_one_that_has():
    [free] = record(toys.play(Counter, [0]), (), Moments.empty(1)).rows
    assert with_signals_of([free], [[free | {"cost": 2.0}]])[0]["cost"] == 0


def test_identical_episodes_have_no_interval(environment_of):
    environment = environment_of(partial(LineEnv, wall=5))
    right, left = (rows_of(environment, Constant(value), episodes=20) for value in (1.0, -1.0))
    figures = summarise([right])
    assert figures["collision"] == {"mean": 1, "low": None, "high": None}
    assert figures["return"] == {"mean": 55, "low": None, "high": None}
    assert "Every seed gave the same episode for right" in table({"right": figures}).note
    assert difference([right], [left], "collision") == {"mean": 1, "low": None, "high": None}


def test_an_agent_that_draws_at_random_keeps_its_interval_from_one_start(environment_of):
    environment = environment_of(LineEnv)
    figures = summarise([rows_of(environment, Random(environment.spec.actions), episodes=20)])
    assert not figures["identical"]
    assert np.isclose(figures["collision"]["high"], 0.161, atol=1e-3)
