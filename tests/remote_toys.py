"""Envs for a child process, which imports this file without wmplan."""

import os
import time

import gymnasium
import numpy as np
from gymnasium import spaces


class Walk(gymnasium.Env):
    """Its step t costs t, and it succeeds at step 2 only. `fault` happens at step 3."""

    observation_space = spaces.Dict([("z", spaces.Box(-9, 9, (2,))), ("cell", spaces.Discrete(3, start=1))])
    action_space = spaces.Discrete(2)

    def __init__(self, fault="", six=False, seeded=True):
        self.fault, self.six, self.seeded = fault, six, seeded

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed if self.seeded else None)
        self.time = 0
        return self.observe(), {"handle": object()}

    def observe(self):
        return {"z": self.np_random.uniform(size=2).astype(np.float32), "cell": np.int64(1 + self.time % 3)}

    def step(self, action):
        self.time += 1
        if self.time == 3 and self.fault:
            {"raise": lambda: 1 / 0, "exit": lambda: os._exit(7), "hang": lambda: time.sleep(60)}[
                self.fault
            ]()
        info = {"success": np.bool_(self.time == 2), "pid": os.getpid(), "toll": self.time, 3: object()}
        return self.observe(), np.float32(action), *[self.time] * self.six, False, self.time == 4, info
