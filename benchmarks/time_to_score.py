"""Races the default agent against Stable-Baselines3's SAC, which has its default settings.

SAC trains for 100,000 steps. The default agent is scored at its last checkpoint within half of that time,
compiling included. Both play the same test episodes. Run it on an idle machine.

Usage: python benchmarks/time_to_score.py Hopper-v5 --seed 2
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium
import torch
from stable_baselines3 import SAC

from wmplan.core import machine
from wmplan.core.seeds import Stream, episode_seeds
from wmplan.evaluation.utility.axis import Utility
from wmplan.experiment.stored import open_run
from wmplan.metrics.intervals import mean_interval
from wmplan.runs.checkpoints import Checkpoints
from wmplan.runs.folder import RunFolder

SAC_STEPS = 100_000
EPISODES = 20
MANY_CHECKPOINTS = "--set", "train.checkpoint_every=2500", "--set", "train.keep_checkpoints=100"


def train_sac(task: str, seed: int) -> dict[str, Any]:
    torch.set_num_threads(machine.cores())
    started = time.monotonic()
    model = SAC("MlpPolicy", task, seed=seed, device="cpu").learn(SAC_STEPS)
    seconds = time.monotonic() - started
    env = gymnasium.make(task)

    def play(episode_seed: int) -> float:
        obs, _ = env.reset(seed=episode_seed)
        total = 0.0
        while True:
            obs, reward, terminated, truncated, _ = env.step(model.predict(obs, deterministic=True)[0])
            total += float(reward)
            if terminated or truncated:
                return total

    return {"seconds": seconds, "returns": list(map(play, episode_seeds(seed, Stream.TEST, EPISODES)))}


def train_ours(task: str, seed: int, out: Path) -> None:
    command = [sys.executable, "-m", "wmplan", "run", "--env", task, "--seed", str(seed), "--out", str(out)]
    with tempfile.TemporaryDirectory() as empty:
        cold = os.environ | {"JAX_COMPILATION_CACHE_DIR": empty}
        subprocess.run([*command, *MANY_CHECKPOINTS], env=cold, check=True)


def ours_within(out: Path, seconds: float) -> str:
    folder = RunFolder(out)
    times = {row["env_steps"]: row["wall_seconds"] for row in folder.read_lines("timings.jsonl")}
    steps = max(own for own in Checkpoints(folder.checkpoints).steps() if times[own] <= seconds)
    run = open_run(out, {"eval.episodes": EPISODES}, step=steps)
    with run.context(run.environment()) as context:
        returns = Utility().score(context)["search"]["return"]
    return f"{steps:,} steps in {times[steps]:.0f} s, return {returns}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--only", choices=["sac", "ours"], help="train one; a later call reads its results")
    options = parser.parse_args()
    out = Path(f"runs/benchmark/race-{options.task}-{options.seed}")
    out.mkdir(parents=True, exist_ok=True)
    sac_file = out / "sac.json"
    if options.only != "ours" and not sac_file.exists():
        sac_file.write_text(json.dumps(train_sac(options.task, options.seed)))
    if options.only != "sac" and not (out / "ours" / "summary.json").exists():
        train_ours(options.task, options.seed, out / "ours")
    if not options.only:
        sac = json.loads(sac_file.read_text())
        print(f"SAC: {SAC_STEPS:,} steps in {sac['seconds']:.0f} s, return {mean_interval(sac['returns'])}")
        print(f"Default agent: {ours_within(out / 'ours', sac['seconds'] / 2)}")


if __name__ == "__main__":
    main()
