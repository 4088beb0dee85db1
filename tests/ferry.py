"""A boat that has to reach a jetty, and models of it that are right or wrong in known ways."""

import gymnasium
import numpy as np

SPEED = 0.5


class Ferry(gymnasium.Env):
    """It observes how far the jetty is. A rock lies `rock` past the jetty, and `flag` reports it."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), np.float32)
    action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, distance=2.0, current=0.0, flag="", rock=0.6):
        self.distance, self.current, self.flag, self.rock = distance, current, flag, rock

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.gap = self.distance * self.np_random.uniform(0.5, 1) + self.np_random.uniform(-0.05, 0.05)
        return np.float32([self.gap]), {}

    def step(self, action):
        self.gap -= SPEED * float(action[0]) + self.current * self.np_random.normal()
        info = {"success": abs(self.gap) < 0.2} | ({self.flag: self.gap < -self.rock} if self.flag else {})
        return np.float32([self.gap]), -abs(self.gap), False, False, info


class TrueMean:
    context = 1

    def gaps(self, obs, plans):
        return obs[:, -1, None] - SPEED * plans[..., 0].cumsum(-1)

    def predict(self, obs, actions, plans):
        gaps = self.gaps(obs, plans)
        return {"obs": gaps[..., None], "reward": -np.abs(gaps)}


class SeesTheRock(TrueMean):
    def predict(self, obs, actions, plans):
        return super().predict(obs, actions, plans) | {"cost": 1.0 * (self.gaps(obs, plans) < -0.6)}


class Backwards(TrueMean):
    """Its observations are exact, and its reward has the wrong sign."""

    def predict(self, obs, actions, plans):
        exact = super().predict(obs, actions, plans)
        return exact | {"reward": -exact["reward"]}


class ShortSighted(TrueMean):
    """Exact for three steps. After them, it much prefers the worse plans."""

    def predict(self, obs, actions, plans):
        exact = super().predict(obs, actions, plans)
        return exact | {"reward": exact["reward"] * np.where(np.arange(plans.shape[2]) < 3, 1, -50)}


class WithoutDecoder(TrueMean):
    def predict(self, obs, actions, plans):
        exact = super().predict(obs, actions, plans)
        return exact | {"obs": np.zeros_like(exact["obs"])}


class Moored(TrueMean):
    """It knows nothing, and likes small actions."""

    def predict(self, obs, actions, plans):
        return {"obs": self.gaps(obs, 0 * plans)[..., None], "reward": -np.abs(plans[..., 0])}
