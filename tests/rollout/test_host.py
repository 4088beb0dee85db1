from functools import partial

import jax
import numpy as np
import pytest
from toys import LINE, UNIT, Constant, Counter, CrashOrArrive, Line, LineEnv, play

from wmplan.agents.mpc import Mpc
from wmplan.agents.objective import Objective
from wmplan.core.errors import RunError
from wmplan.core.protocols import PlanSpace
from wmplan.data.moments import Moments
from wmplan.data.replay import episode_rows
from wmplan.envs.gym.vector import GymVectorEnv
from wmplan.evaluation.utility import scores as utility
from wmplan.planners.icem import Icem
from wmplan.rollout.controller import Controller
from wmplan.rollout.host import HostDriver


def line_agent(model=None):
    return Mpc(model or Line(wall=2.0), Icem(PlanSpace(3, 1, 24)), Objective(), LINE.actions)


def test_no_transition_crosses_a_reset():
    episodes = play(Counter, range(4), envs=2)
    assert [episode.rows.obs[:, 0].tolist() for episode in episodes] == [[0, 1, 2, 3]] * 4
    assert sum(episode.length for episode in episodes) == 12


@pytest.mark.parametrize(("terminates", "last"), [(True, 0), (False, 1)])
def test_only_a_real_termination_has_continue_target_zero(terminates, last):
    (episode,) = play(partial(Counter, terminates=terminates), [0])
    assert episode_rows(episode).continues.tolist() == [1, 1, 1, last]


def test_a_row_holds_the_action_that_led_to_it():
    class Rising(Constant):
        def initial(self, params):
            return 0.0

        def act(self, params, carry, obs, key):
            return carry + 0.25, jax.numpy.full((1, 1), carry + 0.25)

    (episode,) = play(partial(LineEnv, 3), [0], agent=Rising())
    assert (4 * episode.actions[:, 0]).tolist() == [0, 1, 2, 3]
    assert (4 * episode.rows.obs[:, 0]).tolist() == [0, 1, 3, 6]


def test_action_repeat_sums_rewards_and_keeps_events_of_the_first_step():
    events = {1: {"collision": True}, 2: {"collision": False}, 3: {"success": 1.0}, 4: {"success": 0.0}}
    for episode in play(partial(Counter, 5, events=events), range(3), envs=2, repeat=2):
        assert episode.rows.reward.tolist() == [0, 2, 2, 1]
        assert (episode.rows.cost[1], episode.rows.success[2], episode.env_steps) == (1, 1, 5)


@pytest.mark.parametrize(("budget", "envs", "decisions"), [(1000, 4, 500), (1001, 7, 501), (3, 8, 2)])
def test_the_budget_is_spent_exactly(budget, envs, decisions):
    Counter.seeds_stepped.clear()
    episodes = play(partial(Counter, 10), range(10**6), envs=envs, repeat=2, budget=budget)
    assert len(Counter.seeds_stepped) == sum(episode.env_steps for episode in episodes) == budget
    assert sum(episode.length for episode in episodes) == decisions


@pytest.mark.parametrize("envs", [1, 3, 8, 20])
def test_short_episodes_are_not_favoured(envs):
    played = utility.record(play(CrashOrArrive, range(10), envs), (), Moments.empty(1))
    figures = utility.summarise([played.rows])
    assert (figures["episodes"], figures["success"]["mean"], figures["collision"]["mean"]) == (10, 0.5, 0.5)


def test_an_episode_does_not_depend_on_those_before_it_or_beside_it():
    agent = line_agent()
    (alone,) = play(LineEnv, [7], agent=agent)
    for envs in 1, 3:
        episodes = play(LineEnv, range(1, 8), envs, agent=agent)
        np.testing.assert_array_equal(episodes[-1].actions, alone.actions)
    assert not np.array_equal(episodes[0].actions, alone.actions)


def test_one_batched_call_decides_as_threads_do():
    threads = play(LineEnv, range(5), 3, agent=line_agent())
    batched = HostDriver(GymVectorEnv(LineEnv, 3), Controller(line_agent(), batched=True)).play(
        UNIT, range(5)
    )
    for episode in batched:
        np.testing.assert_allclose(episode.actions, threads[episode.index].actions, atol=1e-5)


def test_new_weights_are_used_at_once_without_compiling_again():
    traces = []

    class Traced(Line):
        def observe(self, *arguments):
            traces.append(1)
            return super().observe(*arguments)

    driver = HostDriver(GymVectorEnv(LineEnv, 1), Controller(line_agent(Traced())))
    ends = [
        next(driver.play(UNIT._replace(weights=np.float32(gain)), [0])).rows.obs[-1, 0] for gain in (1, -1)
    ]
    assert ends[0] > 5
    assert ends[1] < -5
    assert len(traces) == 1


def test_nothing_reaches_the_env_when_every_candidate_is_nan():
    Counter.seeds_stepped.clear()
    with pytest.raises(RunError, match="every candidate scored NaN"):
        play(LineEnv, [0], agent=line_agent(), params=UNIT._replace(weights=np.float32("nan")))
    assert not Counter.seeds_stepped


@pytest.mark.parametrize(
    ("result", "named"),
    [
        (([np.nan], 1.0, False, False, {}), r"NaN in observation\[0\]"),
        (([0.0], np.inf, False, False, {}), "inf in reward"),
        (([0.0], 1.0, False, False, {"collision": np.nan}), r"NaN in info\['collision'\]"),
    ],
)
def test_a_number_that_is_not_finite_is_named(result, named):
    class Broken(Counter):
        def step(self, action):
            return result

    with pytest.raises(RunError, match=named):
        play(Broken, [0])
