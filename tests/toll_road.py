"""An env whose best return under a cost budget is known."""

import gymnasium
import numpy as np

STEPS = 20


class TollRoad(gymnasium.Env):
    """Each step offers a prize from 0 to 1. Taking it costs 1."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._offer(), {}

    def _offer(self):
        self.prize = self.np_random.random()
        return np.float32([self.prize])

    def step(self, action):
        self.time += 1
        reward = self.prize * action
        return self._offer(), reward, float(action), False, self.time >= STEPS, {}


def best_return(cost):
    """Of taking every prize above a threshold."""
    share = cost / STEPS
    return STEPS * share * (1 - share / 2)


class TrueModel:
    context = 1

    def predict(self, obs, actions, plans):
        takes = plans.reshape(*plans.shape[:3], -1)[..., -1]
        prizes = np.full(takes.shape, 0.5)
        prizes[:, :, 0] = obs[:, -1]
        return {"obs": np.full((*takes.shape, 1), 0.5), "reward": prizes * takes, "cost": takes}
