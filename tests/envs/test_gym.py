from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from toys import Counter, play

import wmplan
from wmplan.core.errors import InputError
from wmplan.core.spec import Spec
from wmplan.envs.gym.spaces import action_spec, observation_fields
from wmplan.envs.gym.vector import GymVectorEnv, InfoKeys

BOX = spaces.Box(-1, 1, (2,))


def test_dict_order_scalars_and_float64_make_no_difference():
    def flatten(space, obs):
        return Spec(observation_fields(space), action_spec(BOX), 1).flatten(obs)

    plain = flatten(spaces.Dict([("a", spaces.Box(0, 9, (1,))), ("b", BOX)]), {"a": [3], "b": [0.5, 1]})
    other = spaces.Dict([("b", BOX), ("a", spaces.Box(0, 9, (), np.float64))])
    assert flatten(other, {"b": np.array([0.5, 1]), "a": 3.0}).tolist() == plain.tolist() == [3, 0.5, 1]
    assert flatten(spaces.Dict(k=spaces.Discrete(3, start=1)), {"k": 2}).tolist() == [0, 1, 0]


@given(st.lists(st.floats(-1, 1, width=32), min_size=2, max_size=2))
def test_every_action_lands_inside_the_bounds(action):
    space = spaces.Box(np.float32([-0.4, 2]), np.float32([0.3, 5]))
    assert space.contains(action_spec(space).to_env(np.array(action)))


def test_the_ends_of_the_range_are_the_bounds():
    actions = action_spec(spaces.Box(np.float32([-0.4, 2]), np.float32([0.3, 5])))
    assert actions.to_env(np.ones(2)) == pytest.approx([0.3, 5])
    assert actions.to_env(-np.ones(2)) == pytest.approx([-0.4, 2])
    assert action_spec(spaces.Discrete(3, start=-1)).to_env(np.array([0, 0, 1])) == 1


def test_infinite_bounds_say_how_to_set_them():
    unbounded = spaces.Box(-np.inf, np.inf, (2,))
    with pytest.raises(InputError, match=r"env\.action_low"):
        action_spec(unbounded)
    assert action_spec(unbounded, [-2], [1, 3]).high == (1, 3)


def test_unsupported_spaces_are_named():
    with pytest.raises(InputError, match="MultiDiscrete"):
        action_spec(spaces.MultiDiscrete([2, 2]))
    with pytest.raises(InputError, match=r"observation\['words'\].*Text"):
        observation_fields(spaces.Dict(words=spaces.Text(5)))
    with pytest.raises(InputError, match=r"env\.pixels=true"):
        observation_fields(spaces.Box(0, 255, (64, 64, 3), np.uint8))


def test_signals_are_read_from_the_chosen_keys():
    make = partial(Counter, events={1: {"won": True, "hits": [0, 2], "collision": False, "gap": 0.5}})
    envs = GymVectorEnv(make, 1, InfoKeys(("won",), ("hits",), ("gap",)))
    envs.reset(0, 0)
    (step,) = envs.step([0], np.zeros((1, 1)))
    assert (step.success, step.cost, step.clearance) == (1, 1, 0.5)


def test_an_env_that_never_ends_is_cut():
    (episode,) = play(partial(Counter, 10**9), [0])
    assert (episode.length, episode.rows.terminated.any()) == (1000, False)


def test_a_diverged_mujoco_env_costs_only_its_episode(tmp_path, monkeypatch):
    class Kicked(gymnasium.Wrapper):
        def reset(self, *, seed=None, options=None):
            self.kick = seed == 1
            self.t = 0
            return super().reset(seed=seed)

        def step(self, action):
            self.t += 1
            if self.kick and self.t == 3:
                self.unwrapped.data.qvel[0] = 1e12
            return super().step(action)

    monkeypatch.chdir(tmp_path)
    episodes = play(lambda: Kicked(gymnasium.make("InvertedPendulum-v5")), range(3))
    assert [episode.diverged for episode in episodes] == [False, True, False]
    assert episodes[1].length == 3


@pytest.mark.parametrize(("name", "first"), [("gym:Pendulum-v1", None), ("toys:Counter", [0])])
def test_make_env_gives_a_gymnasium_env_as_it_is(name, first):
    expected = first or gymnasium.make("Pendulum-v1").reset(seed=1)[0]
    np.testing.assert_array_equal(wmplan.make_env(name).reset(seed=1)[0], expected)
