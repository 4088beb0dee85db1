"""The equations of Pendulum-v1 as a world model, so that `assess` has a known right answer.

Usage: python exact_pendulum.py SUMMARY.json, which checks what `assess --json` printed for it.
"""

import json
import sys
from pathlib import Path

import numpy as np

SECONDS_PER_STEP = 0.05
MAX_SPEED = 8


class ExactPendulum:
    context = 1

    def predict(self, obs: np.ndarray, actions: np.ndarray, plans: np.ndarray) -> dict[str, np.ndarray]:
        cos, sin, speed = obs[:, -1].T[..., None]  # each [b, 1]
        observations = []
        rewards = []
        for torque in np.moveaxis(plans[..., 0], -1, 0):  # [b, n]
            angle = np.arctan2(sin, cos)
            rewards.append(-(angle**2 + 0.1 * speed**2 + 0.001 * torque**2))
            speed = np.clip(speed + (15 * sin + 3 * torque) * SECONDS_PER_STEP, -MAX_SPEED, MAX_SPEED)
            angle = angle + speed * SECONDS_PER_STEP
            cos, sin = np.cos(angle), np.sin(angle)
            observations.append(np.stack([cos, sin, speed], axis=-1))
        return {"obs": np.stack(observations, axis=2), "reward": np.stack(rewards, axis=2)}


if __name__ == "__main__":
    summary = json.loads(Path(sys.argv[1]).read_text())
    print(summary["environment"])
    error = max(summary["fidelity"]["rmse"])
    assert error < 1e-3, f"The exact model has an RMSE of {error}."
    score = summary["utility"][summary["agent"]]["return"]["mean"]
    assert score > -600, f"Planning in the exact model returns {score}. Random actions return about -1,200."
