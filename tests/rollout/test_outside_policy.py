import numpy as np
import pytest
from gymnasium import spaces
from toys import Counter, LineEnv, Slider

from wmplan.core.errors import InputError, RunError
from wmplan.core.objects import accepting_objects, name_of
from wmplan.envs.config import EnvConfig
from wmplan.envs.gym.vector import GymVectorEnv
from wmplan.envs.registry import make_environment
from wmplan.rollout.outside_policy import OutsidePolicy


@accepting_objects()
def play(given, make=LineEnv, seeds=(0,), **options):
    envs = GymVectorEnv(make, 4)
    policy = OutsidePolicy(given if isinstance(given, str) else name_of(given), envs)
    return list(policy.play(envs, seeds, **options)), policy


class Accelerating:
    def reset(self):
        self.speed = 0

    def act(self, obs):
        self.speed += 0.1
        return [self.speed]


class Recurrent:
    """The same policy, in the manner of Stable-Baselines3."""

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        assert deterministic
        assert episode_start.tolist() == [state is None]
        speed = 0.1 + (state or 0)
        return np.array([speed]), speed


@pytest.mark.parametrize("policy", [Accelerating, Accelerating(), lambda: Accelerating(), Recurrent()])
def test_a_memory_lasts_for_one_episode(policy):
    episodes, _ = play(policy, seeds=[0, 1])
    assert [episode.rows.obs[-1, 0] for episode in episodes] == pytest.approx([5.5, 5.5])


def test_a_held_action_is_the_first_of_the_answers_for_its_steps():
    (episode,), _ = play(Accelerating, repeat=5, asks=5)
    assert episode.rows.obs[:, 0] == pytest.approx([0, 0.5, 3.5])


def test_it_sees_the_envs_own_observation_and_acts_in_its_units():
    def policy(obs):
        assert Slider.observation_space.contains(obs)
        assert obs["same"] == np.float32(7.1)
        obs["x"] -= 0.5  # which must not alter the episode
        return -0.1

    (episode,), played = play(policy, Slider)
    assert np.diff(episode.rows.obs[:, 1]) == pytest.approx([-0.1] * 12, abs=1e-6)
    assert not played.warnings()
    (episode,), played = play(lambda obs: 1.0, Slider)
    assert np.diff(episode.rows.obs[:, 1]) == pytest.approx([0.3] * 12, abs=1e-6)
    assert "in 12 of 12 decisions" in played.warnings()[0]


class Stacked(Counter):
    observation_space = spaces.Box(0, 255, (2, 16, 16), np.uint8)

    def observe(self):
        return np.stack([np.eye(16, dtype=np.uint8), np.full((16, 16), self.t, np.uint8)])


@accepting_objects()
def test_it_sees_stacked_frames_in_the_envs_own_layout():
    seen = []
    envs = make_environment(EnvConfig(name_of(Stacked), pixels=True, image_size=0)).make_envs()
    list(OutsidePolicy(name_of(lambda obs: seen.append(obs) or 0.0), envs).play(envs, [0]))
    np.testing.assert_equal(seen[-1], [np.eye(16), np.full((16, 16), 2)])


class Keys(Counter):
    observation_space, action_space = spaces.Discrete(9, start=1), spaces.Discrete(3, start=1)

    def observe(self):
        return self.t + 1

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, float(action), *rest


def test_discrete_spaces_keep_their_integers():
    (episode,), _ = play(lambda obs: np.int64(obs), Keys)
    assert episode.rows.reward.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("policy", "env", "message"),
    [
        ("cem", LineEnv, "module:object"),
        ("toys:nothing", LineEnv, "Cannot import"),
        ("toys:SEARCHES", LineEnv, "is a list"),
        (lambda obs: [0, 0], LineEnv, r"gave \[0, 0\].*shape \(1,\)"),
        (lambda obs: None, LineEnv, "gave None"),
        (lambda obs: "left", LineEnv, "gave 'left'"),
        (lambda obs: 0, Keys, "one integer from 1 to 3"),
        (lambda obs: 1.5, Keys, "one integer"),
        (lambda obs, goal: 0, LineEnv, "goal'\nA policy is a function"),
        (lambda obs: obs[7], LineEnv, r"IndexError(?s:.*)test_outside_policy"),
    ],
)
def test_a_policy_that_cannot_play_is_refused_at_once(policy, env, message):
    with pytest.raises(InputError, match=message):
        play(policy, env, seeds=[])


def test_a_later_nan_stops_the_run_and_names_the_episode():
    with pytest.raises(RunError, match="gave nan in the episode with seed 7"):
        play(lambda obs: np.nan if obs[0] > 2 else 1.0, seeds=[7])
