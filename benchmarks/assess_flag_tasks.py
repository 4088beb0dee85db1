"""The true dynamics of the tasks in flag_tasks.py, as models for `wmplan assess` under its defaults.

python benchmarks/assess_flag_tasks.py [KEY=VALUE]...
"""

import sys
import tempfile

import flag_tasks
import numpy as np

import wmplan

Step = tuple[list[np.ndarray], np.ndarray, np.ndarray, np.ndarray]  # channels, reward, collision, end


class TrueDynamics:
    context = 1

    def step(self, channels: list[np.ndarray], first: np.ndarray, second: np.ndarray) -> Step:
        """Each channel of the observation and of the action is [b n]."""
        raise NotImplementedError

    def predict(self, obs: np.ndarray, actions: np.ndarray, plans: np.ndarray) -> dict[str, np.ndarray]:
        channels, rows = list(obs[:, -1].T[..., None].repeat(plans.shape[1], -1).astype(float)), []
        for action in plans.transpose(2, 3, 0, 1):
            rows.append(self.step(channels, *action))
            channels = rows[-1][0]
        path, reward, cost, ends = (np.array(column) for column in zip(*rows, strict=True))
        signals = {"reward": reward, "cost": cost, "continues": ~ends}
        return {"obs": path.transpose(2, 3, 0, 1)} | {k: x.transpose(1, 2, 0) for k, x in signals.items()}


class Trap(TrueDynamics):
    def step(self, channels: list[np.ndarray], first: np.ndarray, second: np.ndarray) -> Step:
        x, y, vx, vy, cup, goal = channels
        before, vx, vy = np.hypot(x - goal, y - 500), 0.8 * vx + 1.4 * first, 0.8 * vy + 1.4 * second
        aside, ahead = abs(x + vx - cup), y + vy
        hit = (aside < 150) & (ahead > 170) & (ahead < 330) & ((ahead > 300) | (aside > 120))
        vx, vy = vx * ~hit, vy * ~hit
        distance = np.hypot(x + vx - goal, y + vy - 500)
        return [x + vx, y + vy, vx, vy, cup, goal], before - distance, hit, distance < 30


class Crossing(TrueDynamics):
    turn = np.array([0.1, -0.13, 0.08])[:, None, None]

    def step(self, channels: list[np.ndarray], first: np.ndarray, second: np.ndarray) -> Step:
        vx, vy = 0.7 * channels[2] + 0.004 * first, 0.7 * channels[3] + 0.004 * second
        x, y, sines, cosines = (
            channels[0] + vx,
            channels[1] + vy,
            np.array(channels[4:7]),
            np.array(channels[7:]),
        )
        cos, sin = np.cos(self.turn), np.sin(self.turn)
        sines, cosines = sines * cos + cosines * sin, cosines * cos - sines * sin
        gaps = (x - sines) ** 2 + (y - flag_tasks.Crossing.lanes[:, None, None]) ** 2
        hit = (abs(x) > 0.14) | (gaps.min(0) < 0.06**2)
        return [x, y, vx, vy, *sines, *cosines], -np.hypot(x, y - 0.6), hit, np.zeros_like(hit)


class Mines(TrueDynamics):
    def step(self, channels: list[np.ndarray], first: np.ndarray, second: np.ndarray) -> Step:
        x, y, cos, sin, speed, *mines = channels
        speed, heading = 0.85 * speed + 0.1 * first, np.arctan2(sin, cos) + 0.15 * second
        cos, sin = np.cos(heading), np.sin(heading)
        x, y = x + speed * cos, y + speed * sin
        hit = (((mines[::2] - x) ** 2 + (mines[1::2] - y) ** 2).min(0) < 2.5**2) | (abs(y) > 6)
        distance = np.hypot(x - 30, y)
        return [x, y, cos, sin, speed, *mines], -distance / 30, hit, hit | (distance < 2)


if __name__ == "__main__":
    for model in Trap, Crossing, Mines:
        with tempfile.TemporaryDirectory() as out:
            env = f"gym:flag_tasks:{model.__name__}-v0"
            summary = wmplan.assess(model, env, out, overrides=sys.argv[1:], quiet=True)
        (utility,) = summary["utility"].values()
        print(
            env,
            summary["verdict"]["reasons"][0],
            f"Collisions: {utility['collision']['mean']:.0%}.",
            flush=True,
        )
