from contextlib import closing

import goal_toys
import numpy as np
import pytest

import wmplan
from wmplan.config.loading import load_config
from wmplan.core.seeds import Stream, episode_seeds, sibling_seed
from wmplan.envs.goals.criteria import OWN_CRITERIA
from wmplan.envs.goals.envs import task_environment
from wmplan.envs.registry import make_environment
from wmplan.envs.remote import suites

SEEDS = episode_seeds(0, Stream.TEST, 12)
STILL = np.zeros((1, 2), np.float32)
needs_swm = pytest.mark.skipif(
    not (suites.folder("swm") / suites.COMPLETE).exists(), reason="needs `wmplan install swm`"
)


def environment(settings=goal_toys.TEST, env="goal_toys:Room"):
    config = load_config("goals", {"env.id": env, **settings})
    return task_environment(config.env, config.goals)


@pytest.fixture
def envs():
    with closing(environment().make_envs()) as made:
        yield made


def test_no_pair_is_solved_at_its_start_and_kinds_take_turns(envs):
    kinds = []
    for seed in SEEDS:
        start = envs.reset(0, seed).obs
        assert np.linalg.norm(start - envs.goal(0).obs) > 0.08
        kinds.append(envs.goal(0).kind)
    assert kinds == ["near", "far"] * 6


def test_a_near_goal_is_within_25_steps_and_a_far_one_need_not_be(envs):
    reach = {"near": [], "far": []}
    for seed in episode_seeds(0, Stream.TEST, 60):
        start = envs.reset(0, seed).obs
        reach[envs.goal(0).kind].append(np.abs(start - envs.goal(0).obs).max())
    assert max(reach["near"]) <= 25 * goal_toys.SPEED
    assert np.mean(reach["far"]) > 1.2 * np.mean(reach["near"])


def test_a_seed_fixes_its_pair_whatever_was_played_before(envs):
    with closing(environment({**goal_toys.TEST, "env.action_repeat": 5}).make_envs()) as other:
        backwards = {seed: (other.reset(1, seed).obs, other.goal(1).obs) for seed in SEEDS[::-1]}
    for seed in SEEDS:
        np.testing.assert_array_equal((envs.reset(0, seed).obs, envs.goal(0).obs), backwards[seed])


def test_pairs_come_from_episodes_of_the_same_stream():
    for stream in Stream:
        [seed] = episode_seeds(3, stream, 1)
        assert {sibling_seed(seed, index) // 2**30 for index in range(50)} == {stream}


@pytest.mark.parametrize(("seed", "budget"), [(SEEDS[0], 50), (SEEDS[1], 150)])
def test_each_kind_has_its_budget(envs, seed, budget):
    envs.reset(0, seed)
    steps = [envs.step([0], STILL)[0] for _ in range(budget)]
    assert [step.done for step in steps] == [False] * (budget - 1) + [True]
    assert not any(step.success for step in steps)


def test_an_episode_ends_on_arrival_and_its_return_is_the_progress():
    with closing(environment(env="goal_toys:open_room").make_envs()) as envs:
        steps = [envs.reset(0, SEEDS[1])]
        while not steps[-1].done:
            steps += envs.step([0], (envs.state(0) / goal_toys.SPEED).clip(-1, 1)[None])
        gaps = [np.linalg.norm(step.obs - envs.goal(0).obs) for step in steps]
    assert gaps[-1] <= 0.08 < gaps[-2]
    assert (steps[-1].success, steps[-1].terminated) == (1, True)
    assert sum(step.reward for step in steps) == pytest.approx(gaps[0] - gaps[-1], abs=1e-5)


def test_from_images_the_pairs_are_the_same_and_only_images_are_shown(envs):
    settings = {**goal_toys.TEST, "env.pixels": True, "env.image_size": 32}
    with closing(environment(settings).make_envs()) as images:
        for seed in SEEDS[:4]:
            shown = images.reset(0, seed).obs, images.goal(0).obs
            states = envs.reset(0, seed).obs, envs.goal(0).obs
            np.testing.assert_array_equal(shown, [goal_toys.picture(state).ravel() for state in states])


def test_practice_has_no_reward_and_no_success():
    with closing(environment().practice.make_envs()) as envs:
        envs.reset(0, 0)
        [step] = envs.step([0], STILL)
    assert step.reward == 0
    assert np.isnan(step.success)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "goals.tolerance=0.1.*channels 0 to 1"),
        ({"goals.tolerance": 1, "goals.channels": [2]}, "channels 0 to 1"),
        ({"goals.tolerance": 1, "env.max_steps": 9}, "goals.near_budget"),
        ({"goals.tolerance": 1, "goals.enabled": False}, "wmplan run goals"),
    ],
)
def test_a_test_that_cannot_work_is_refused(settings, message):
    with pytest.raises(wmplan.InputError, match=message):
        environment(settings)


def test_a_tolerance_that_every_start_meets_is_refused():
    envs = environment({"goals.tolerance": 2, "goals.along": 1}).make_envs()
    with closing(envs), pytest.raises(wmplan.InputError, match="no far goal"):
        envs.reset(0, SEEDS[1])


def test_success_can_be_read_from_termination():
    config = load_config("default", {"env.id": "gym:CartPole-v1", "env.success_key": "terminated"})
    with closing(make_environment(config.env).make_envs()) as envs:
        steps = [envs.reset(0, 0)]
        while not steps[-1].done:
            steps += envs.step([0], np.array([[1, 0]]))
    assert [step.success for step in steps[-2:]] == [0, 1]


def test_the_hard_pairs_of_two_room_and_push_t():
    room = OWN_CRITERIA["swm:TwoRoom-v1"]
    left, also_left, right = (np.array([x, 150, 0, 0, 112, 49]) for x in (30, 90, 140))
    assert room.makes_a_test("near", left, also_left)
    assert not room.makes_a_test("far", left, also_left)
    assert room.makes_a_test("far", left, right)
    push = OWN_CRITERIA["swm:PushT-v1"]
    assert not push.makes_a_test("near", np.zeros(11), 99 * np.eye(11)[4])
    assert push.makes_a_test("near", np.zeros(11), 41 * np.eye(11)[6])


@needs_swm
def test_two_room_ends_by_its_own_test_at_our_goal():
    with closing(environment({}, "swm:TwoRoom-v1").make_envs()) as envs:
        steps = [envs.reset(0, SEEDS[0])]
        while not steps[-1].done:
            steps += envs.step([0], (envs.state(0) / 5).clip(-1, 1)[None])
        gaps = [np.linalg.norm((step.obs - envs.goal(0).obs)[:2]) for step in steps]
    assert steps[-1].success == 1
    assert gaps[-1] < 16 <= gaps[-2]
