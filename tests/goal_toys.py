"""A room with a wall in it, and exact models of it."""

import gymnasium
import numpy as np

SPEED = 0.04
TEST = {"goals.channels": [0, 1], "goals.tolerance": 0.08}


def moved(place, action, walled=True):
    """The wall at x = 0.5 is open above y = 0.7."""
    after = (place + SPEED * action).clip(0.05, 0.95)
    return np.where(in_the_wall(after) & walled, place, after).astype(np.float32)


def in_the_wall(place):
    """The agent has a width of its own."""
    return (abs(place[..., :1] - 0.5) < 0.09) & (place[..., 1:] < 0.7)


class Room(gymnasium.Env):
    """Its reward is a trap: it is huge, and nothing may learn from it."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    observation_space = gymnasium.spaces.Box(0, 1, (2,))
    action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def __init__(self, walled=True, render_mode=None):
        self.walled = walled

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(0.05, 0.95, 2).astype(np.float32)
        if self.walled and in_the_wall(self.place):
            self.place[0] += 0.2 * np.sign(self.place[0] - 0.5)
        return self.place.copy(), {}

    def step(self, action):
        self.place = moved(self.place, action, self.walled)
        return self.place.copy(), 1e6, False, False, {}

    def render(self):
        return picture(self.place)


def picture(place, side=32):
    """A yellow square on blue, with a grey wall."""
    image = np.full((side, side, 3), (20, 30, 90), float)
    image[: int(0.7 * side), side // 2] = 128
    across, down = ((2.5 - abs(np.arange(side) + 0.5 - side * x)).clip(0, 1) for x in place)
    cover = (down[:, None] * across)[..., None]
    return (image + cover * ((250, 220, 0) - image)).round().astype(np.uint8)


def open_room(**kwargs):
    return Room(walled=False)


def paths(obs, plans):
    """In the open room."""
    path = [np.broadcast_to(obs[:, None, -1], plans[:, :, 0].shape)]
    for step in range(plans.shape[2]):
        path.append(moved(path[-1], plans[:, :, step], walled=False))
    return np.stack(path[1:], 2)


class Latent:
    """Exact, in a latent space of its own."""

    context = 1
    mixing = np.array([[3, 4, 0], [-4, 3, 0]], np.float32)

    def encode(self, obs):
        return obs @ self.mixing + 7

    def predict(self, obs, actions, plans):
        return {"latent": self.encode(paths(obs, plans))}


class Collapsed(Latent):
    mixing = np.zeros((2, 3), np.float32)


class Backwards(Latent):
    def predict(self, obs, actions, plans):
        return super().predict(obs, actions, -plans)


class OnlyDistance:
    context = 1

    def predict(self, obs, actions, plans, goal=None):
        return {"distance": np.linalg.norm(paths(obs, plans) - goal[:, None, None], axis=-1)}


class OnlyObservations:
    context = 1

    def predict(self, obs, actions, plans):
        return {"obs": paths(obs, plans)}


class Corner(Room):
    """It pays in the top right corner only, which no short plan reaches."""

    def __init__(self):
        super().__init__(walled=False)

    def step(self, action):
        place, *_ = super().step(action)
        there = bool((place > 0.9).all())
        return place, float(there), there, False, {"success": there}


class Valued:
    """Without a decoder or an encoder."""

    context = 1

    def predict(self, obs, actions, plans):
        path = paths(obs, plans)
        return {"reward": (path > 0.9).all(-1), "value": path.sum(-1)}


class Proposing:
    """Its rewards say nothing until the corner is near, so only its proposals lead there."""

    context = 1

    def predict(self, obs, actions, plans):
        return {"reward": (paths(obs, plans) > 0.9).all(-1)}

    def propose(self, obs, actions, count, horizon):
        return np.ones((len(obs), count, horizon, 2))
