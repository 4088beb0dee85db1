"""Trains Stable-Baselines3's PPO on a run's task, and scores it beside the run's planner.

pip install stable-baselines3
python sb3_policy.py runs/quickstart-pillars-seed0 100000
"""

import json
import sys
from pathlib import Path

from stable_baselines3 import PPO

import wmplan


def main(run, steps):
    task = json.loads(Path(run, "summary.json").read_text())["env"]
    ppo = PPO("MlpPolicy", wmplan.make_env(task), n_steps=min(steps, 2048), seed=0, device="cpu")
    ppo.learn(steps)
    result = wmplan.compare(run, policies={"ppo": ppo})
    for name, figures in result["utility"].items():
        print(f"{name}: a return of {figures['return']['mean']:.2f}")
    print(f"The paired differences are in {Path(run, 'report.html')}")
    return ppo


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
