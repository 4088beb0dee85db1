"""A Stable-Baselines3 model is played on what its own evaluation would show it."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common import vec_env

from wmplan.core.errors import InputError
from wmplan.core.objects import accepting_objects, name_of
from wmplan.envs.gym.vector import GymVectorEnv
from wmplan.rollout.outside_policy import OutsidePolicy


class FarAway(gymnasium.Env):
    """Its observations lie near 100, so normalising them matters."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def observe(self):
        return self.np_random.normal(100, 5, 2).astype(np.float32)

    def step(self, action):
        self.t += 1
        return self.observe(), float(action[0]), False, self.t == 6, {}


class Keyed(FarAway):
    observation_space = spaces.Dict(a=FarAway.observation_space, b=FarAway.observation_space)

    def observe(self):
        return {"a": super().observe(), "b": super().observe() / 100}


def normalised(env):
    return vec_env.VecNormalize(env, norm_reward=False)


def stacked(env):
    return vec_env.VecFrameStack(env, 3)


def model_in(env):
    kind = "MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy"
    model = PPO(kind, env, seed=0, policy_kwargs={"net_arch": [8]})
    for _ in range(10):  # gives VecNormalize its statistics
        env.reset()
    return model


@accepting_objects()
def rewards_in_wmplan(model, make, seeds):
    envs = GymVectorEnv(make, 1)
    return [episode.rows.reward[1:] for episode in OutsidePolicy(name_of(model), envs).play(envs, seeds)]


@pytest.mark.parametrize(
    ("make", "wrap"),
    [
        (FarAway, normalised),
        (FarAway, lambda env: stacked(normalised(vec_env.VecMonitor(env)))),
        (FarAway, lambda env: normalised(stacked(env))),
        (Keyed, lambda env: stacked(vec_env.VecNormalize(env, norm_reward=False, norm_obs_keys=["a"]))),
        (Keyed, lambda env: normalised(vec_env.VecExtractDictObs(env, "a"))),
    ],
)
def test_it_earns_what_it_does_in_its_own_env(make, wrap):
    env = wrap(vec_env.DummyVecEnv([make, make]))
    model = model_in(env)
    ours = rewards_in_wmplan(model, make, [7, 8])

    model.get_vec_normalize_env().training = False
    env.seed(7)
    obs = env.reset()
    theirs = []
    for _ in range(6):
        obs, rewards, *_ = env.step(model.predict(obs, deterministic=True)[0])
        theirs.append(rewards)
    np.testing.assert_allclose(ours, np.transpose(theirs), atol=1e-6)


class Halved(vec_env.VecMonitor):
    def step_wait(self):
        obs, *rest = super().step_wait()
        return obs / 2, *rest


def test_a_wrapper_that_cannot_be_followed_is_refused():
    with pytest.raises(InputError, match="in a Halved"):
        rewards_in_wmplan(model_in(Halved(vec_env.DummyVecEnv([FarAway]))), FarAway, [])


def test_a_gymnasium_wrapper_must_be_in_the_env_that_is_played():
    def shifted():
        return gymnasium.wrappers.TransformObservation(FarAway(), lambda obs: obs - 100, None)

    model = model_in(vec_env.DummyVecEnv([shifted]))
    assert len(rewards_in_wmplan(model, shifted, [0])[0]) == 6
    with pytest.raises(InputError, match="TransformObservation, which this env lacks"):
        rewards_in_wmplan(model, FarAway, [])
