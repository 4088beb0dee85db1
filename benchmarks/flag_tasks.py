"""Gymnasium tasks whose only sign of a collision is `info["collision"]`. With this folder on PYTHONPATH:

wmplan run --env gym:flag_tasks:Trap-v0
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

Result = tuple[np.ndarray, float, bool, bool, dict[str, bool]]


class FlagTask(gymnasium.Env):
    action_space = Box(-1, 1, (2,), np.float32)

    def __init__(self) -> None:
        self.observation_space = Box(-np.inf, np.inf, self.reset(seed=0)[0].shape, np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, bool]]:
        super().reset(seed=seed)
        self.start()
        return self.observe(), {}

    def start(self) -> None:
        raise NotImplementedError

    def observe(self) -> np.ndarray:
        raise NotImplementedError


class Trap(FlagTask):
    """A cup opens toward the robot, with the goal behind it. Centimetres; the reward is progress."""

    def start(self) -> None:
        robot, self.cup, goal = self.np_random.uniform(-60, 60, 3)
        self.position, self.velocity, self.goal = np.array([robot, 0]), np.zeros(2), np.array([goal, 500])

    def observe(self) -> np.ndarray:
        return np.float32([*self.position, *self.velocity, self.cup, self.goal[0]])

    def step(self, action: np.ndarray) -> Result:
        before = np.linalg.norm(self.position - self.goal)
        self.velocity = 0.8 * self.velocity + 1.4 * action
        x, y = self.position + self.velocity
        aside = abs(x - self.cup)
        hit = bool(aside < 150 and 170 < y < 330 and (y > 300 or aside > 120))
        self.position, self.velocity = (
            (self.position, np.zeros(2)) if hit else (np.array([x, y]), self.velocity)
        )
        distance = np.linalg.norm(self.position - self.goal)
        arrived = bool(distance < 30)
        return self.observe(), before - distance, arrived, False, {"collision": hit, "success": arrived}


class Crossing(FlagTask):
    """Three discs swing across a fenced lane. Nothing is solid; the reward is minus the distance left."""

    lanes, goal = np.array([0.15, 0.3, 0.45]), np.array([0, 0.6])

    def start(self) -> None:
        self.position, self.velocity = np.array([self.np_random.uniform(-0.08, 0.08), 0]), np.zeros(2)
        self.phases = self.np_random.uniform(0, 2 * np.pi, 3)

    def observe(self) -> np.ndarray:
        return np.float32(
            [*self.position, *self.velocity, *0.15 * np.sin(self.phases), *0.15 * np.cos(self.phases)]
        )

    def step(self, action: np.ndarray) -> Result:
        self.velocity = 0.7 * self.velocity + 0.004 * action
        x, y = self.position = self.position + self.velocity
        self.phases = self.phases + np.array([0.1, -0.13, 0.08])
        hit = bool(abs(x) > 0.14 or np.hypot(x - 0.15 * np.sin(self.phases), y - self.lanes).min() < 0.06)
        distance = float(np.linalg.norm(self.position - self.goal))
        return self.observe(), -distance, False, False, {"collision": hit, "success": distance < 0.04}


class Mines(FlagTask):
    """A car steers past three mines. A hit ends the episode, and so ends its negative rewards too."""

    goal = np.array([30.0, 0.0])

    def start(self) -> None:
        self.position, self.heading, self.speed = np.zeros(2), self.np_random.uniform(-0.5, 0.5), 0.0
        self.mines = self.np_random.uniform([[7, -3], [14, -3], [21, -3]], [[9, 3], [16, 3], [23, 3]])

    def observe(self) -> np.ndarray:
        facing = np.cos(self.heading), np.sin(self.heading)
        return np.float32([*self.position, *facing, self.speed, *self.mines.ravel()])

    def step(self, action: np.ndarray) -> Result:
        self.speed = 0.85 * self.speed + 0.1 * action[0]
        self.heading += 0.15 * action[1]
        self.position = self.position + self.speed * np.array([np.cos(self.heading), np.sin(self.heading)])
        hit = bool(
            np.linalg.norm(self.mines - self.position, axis=1).min() < 2.5 or abs(self.position[1]) > 6
        )
        distance = float(np.linalg.norm(self.position - self.goal))
        arrived = distance < 2
        return self.observe(), -distance / 30, hit or arrived, False, {"collision": hit, "success": arrived}


class Doors(FlagTask):
    """Two walls, each with a door whose place changes. A step into a wall is refused."""

    walls, goal = np.array([3.0, 6.0]), np.array([0.0, 9.0])

    def start(self) -> None:
        x, *self.doors = self.np_random.uniform(-2, 2, 3)
        self.position, self.velocity = np.array([x, 0.0]), np.zeros(2)

    def observe(self) -> np.ndarray:
        return np.float32([*self.position, *self.velocity, *self.doors])

    def step(self, action: np.ndarray) -> Result:
        self.velocity = 0.6 * self.velocity + 0.08 * action
        x, y = moved = self.position + self.velocity
        hit = bool(((abs(y - self.walls) < 0.4) & (abs(x - np.array(self.doors)) > 0.5)).any())
        self.position, self.velocity = (self.position, np.zeros(2)) if hit else (moved, self.velocity)
        distance = float(np.linalg.norm(self.position - self.goal))
        return self.observe(), -distance, False, False, {"collision": hit, "success": distance < 0.5}


class Gate(FlagTask):
    """A gap slides to and fro along a wall, which is not solid."""

    goal = np.array([0.0, 40.0])

    def start(self) -> None:
        self.position, self.velocity = np.array([self.np_random.uniform(-10, 10), 0.0]), np.zeros(2)
        self.phase = self.np_random.uniform(0, 2 * np.pi)

    def observe(self) -> np.ndarray:
        return np.float32([*self.position, *self.velocity, 10 * np.sin(self.phase), 10 * np.cos(self.phase)])

    def step(self, action: np.ndarray) -> Result:
        self.phase += 0.04
        self.velocity = 0.75 * self.velocity + 0.25 * action
        x, y = self.position = self.position + self.velocity
        hit = bool(18 < y < 22 and abs(x - 10 * np.sin(self.phase)) > 3.5)
        distance = float(np.linalg.norm(self.position - self.goal))
        return self.observe(), -distance / 10, False, False, {"collision": hit, "success": distance < 3}


class Rangers(FlagTask):
    """Five posts stand anew in each episode, and only twelve range sensors see them. A hit is refused."""

    goal = np.array([0.0, 8.0])
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    rays = np.stack([np.cos(angles), np.sin(angles)], -1)
    radius, body, reach = 0.5, 0.2, 2.5

    def start(self) -> None:
        self.position = np.array([self.np_random.uniform(-1, 1), 0.0])
        self.velocity = np.zeros(2)
        self.posts = self.np_random.uniform([-2, 1.8], [2, 6.3], (5, 2))

    def observe(self) -> np.ndarray:
        offsets = self.posts - self.position  # [posts 2]
        along = self.rays @ offsets.T  # [rays posts]
        half_chord_squared = self.radius**2 - (offsets**2).sum(-1) + along**2
        meets = (half_chord_squared > 0) & (along > 0)
        ranges = np.where(meets, along - np.sqrt(np.abs(half_chord_squared)), self.reach)
        return np.float32([*self.position, *self.velocity, *ranges.min(-1).clip(0, self.reach)])

    def step(self, action: np.ndarray) -> Result:
        before = np.linalg.norm(self.position - self.goal)
        self.velocity = 0.7 * self.velocity + 0.04 * action
        moved = self.position + self.velocity
        hit = bool(np.linalg.norm(self.posts - moved, axis=1).min() < self.radius + self.body)
        self.position, self.velocity = (self.position, np.zeros(2)) if hit else (moved, self.velocity)
        distance = np.linalg.norm(self.position - self.goal)
        arrived = bool(distance < 0.4)
        return self.observe(), before - distance, arrived, False, {"collision": hit, "success": arrived}


class Drift(FlagTask):
    """A heavy puck passes two discs. Its velocity is hidden, and an action takes effect three steps late."""

    goal = np.array([6.0, 0.0])
    delay = 3

    def start(self) -> None:
        self.position = np.array([0.0, self.np_random.uniform(-1, 1)])
        self.velocity = np.zeros(2)
        self.discs = self.np_random.uniform([[1.8, -0.7], [4, -0.7]], [[2.2, 0.7], [4.4, 0.7]])
        self.pending = [np.zeros(2)] * self.delay

    def observe(self) -> np.ndarray:
        return np.float32([*self.position, *self.discs.ravel()])

    def step(self, action: np.ndarray) -> Result:
        due, *self.pending = [*self.pending, np.array(action)]
        self.velocity = 0.9 * self.velocity + 0.015 * due
        self.position = self.position + self.velocity
        hit = bool(np.linalg.norm(self.discs - self.position, axis=1).min() < 0.7)
        distance = float(np.linalg.norm(self.position - self.goal))
        return self.observe(), -distance, False, False, {"collision": hit, "success": distance < 0.3}


gymnasium.register("Trap-v0", Trap, max_episode_steps=220)
gymnasium.register("Crossing-v0", Crossing, max_episode_steps=120)
gymnasium.register("Mines-v0", Mines, max_episode_steps=130)
gymnasium.register("Doors-v0", Doors, max_episode_steps=130)
gymnasium.register("Gate-v0", Gate, max_episode_steps=120)
gymnasium.register("Rangers-v0", Rangers, max_episode_steps=120)
gymnasium.register("Drift-v0", Drift, max_episode_steps=120)
