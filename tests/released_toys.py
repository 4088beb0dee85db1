"""The env and the outside model of the runs in runs/released/. Their numbers depend on this code."""

from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces

WALL = 0.6
SPEED = 0.3


class Yard(gymnasium.Env):
    """A point that is paid for staying near the origin, and collides beyond x = WALL."""

    metadata: ClassVar = {"render_modes": ["rgb_array"]}
    observation_space = spaces.Box(-9, 9, (2,))
    action_space = spaces.Box(-1, 1, (2,))

    def __init__(self, sparse=False, gust=0.0, render_mode=None):
        self.sparse = sparse
        self.gust = gust
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-1, 1, 2)
        self.steps = 0
        return self.position.astype(np.float32), {}

    def step(self, action):
        self.position = self.position + SPEED * action
        self.steps += 1
        if self.steps == 4:
            self.position[1] += self.gust
        distance = float(np.linalg.norm(self.position))
        reward = float(distance < 0.25) if self.sparse else -distance
        collision = bool(self.position[0] > WALL)
        info = {"collision": collision, "cost": float(collision)}
        return self.position.astype(np.float32), reward, False, self.steps == 8, info

    def render(self):
        image = np.full((16, 16, 3), 40, np.uint8)
        row, column = np.clip(6 + 4 * self.position, 0, 12).astype(int)
        image[row : row + 4, column : column + 4] = 250, 60, 20
        return image


class Sluggish:
    """A model from elsewhere, which underrates the speed."""

    context = 2

    def predict(self, obs, actions, plans):
        path = obs[:, -1, None, None] + 0.8 * SPEED * plans.cumsum(2)
        risk = 1 / (1 + np.exp(10 * (WALL - path[..., 0])))
        return {"obs": path, "reward": -np.linalg.norm(path, axis=-1), "cost": risk}
