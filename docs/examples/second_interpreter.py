"""CartPole's dynamics, run by an interpreter that has NumPy and nothing of wmplan.

python -m venv other && other/bin/pip install "numpy<2"
python second_interpreter.py other/bin/python [KEY=VALUE]...
"""

import sys

import numpy as np


class CartPole:
    context = 1

    def predict(self, obs, actions, plans):
        x, speed, angle, spin = obs[:, -1].T[..., None].repeat(plans.shape[1], -1)
        path = []
        for force in np.moveaxis(20.0 * plans[..., 0] - 10, 2, 0):  # an action is the env's 0 or 1
            cos, sin = np.cos(angle), np.sin(angle)
            push = (force + 0.05 * spin**2 * sin) / 1.1
            turn = (9.8 * sin - cos * push) / (2 / 3 - cos**2 / 22)
            x, speed = x + 0.02 * speed, speed + 0.02 * (push - turn * cos / 22)
            angle, spin = angle + 0.02 * spin, spin + 0.02 * turn
            path.append(np.stack([x, speed, angle, spin], -1))
        path = np.stack(path, 2)
        upright = (abs(path[..., 0]) <= 2.4) & (abs(path[..., 2]) <= np.radians(12))
        return {"obs": path, "reward": np.ones(upright.shape), "continues": upright}


if __name__ == "__main__":
    import wmplan  # here, since the other interpreter imports this file too

    overrides = [f"model.python={sys.argv[1]}", *sys.argv[2:]]
    summary = wmplan.assess("second_interpreter:CartPole", "gym:CartPole-v1", overrides=overrides)
    print(*summary["verdict"]["reasons"], sep="\n")
