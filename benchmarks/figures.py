"""Measures the figures in the docs, each in a fresh process. Each case's folder has its report.

Usage: python benchmarks/figures.py [CASE...]    Run it on an idle machine. With no case, all run.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

OUT = Path("runs/benchmark")
MODEL = f"{OUT}/quickstart-0"
PLANNERS = "shooting,cem,icem,mppi,gradient,constrained"
METAWORLD = "door-open", "peg-insert-side", "sweep-into"
# The default agent's tasks, with seed 1 unless SEEDS names others.
PANEL = {
    "hopper": "--env Hopper-v5",
    "cheetah": "--env HalfCheetah-v5",
    **{task: f"dmc --env dmc:{task}" for task in ("walker-run", "finger-spin", "pendulum-swingup")},
    **{task: f"metaworld --env metaworld:{task}" for task in METAWORLD},
    "slalom": "slalom",
    **{name.lower(): f"--env gym:flag_tasks:{name}-v0" for name in ("Doors", "Rangers", "Drift")},
    "maze": "maze",
    "safety-default": "benchmarks/recipes/safety-default.toml",
}
SEEDS = {
    "hopper": (4, 5, 6, 7, 8, 9),
    "walker-run": (1, 2, 3),
    "slalom": (0, 2, 3),
    **dict.fromkeys(["finger-spin", "pendulum-swingup"], (2,)),
}
TWINS = {
    "playground:CartpoleSwingup": 30_000,
    "dmc:cartpole-swingup": 30_000,
    "playground:WalkerWalk": 40_000,
    "dmc:walker-walk": 40_000,
}
TWO_ROOM = "--env swm:TwoRoom-v1 --set env.pixels=true"
GOALS = {
    "two-room": f"{TWO_ROOM} --seed 1",
    "two-room-doors": f"{TWO_ROOM} --set env.kwargs.variation=door.position "
    "--set train.env_steps=120000 --seed 2",
    "push-t": "--env swm:PushT-v1 --seed 1",
    "push-t-images": "--env swm:PushT-v1 --set env.pixels=true --set train.env_steps=160000 --seed 2",
}
PLAIN_DISTANCE = "--axes utility --episodes 200 --set models.goals.distance=latent"
SLALOM = f"{OUT}/slalom-hybrid"
TASKS = "merge", "reach", "push"
DMC = "cartpole-swingup", "reacher-easy", "walker-walk"
ONE_SEED = "hopper-stand", "walker-run", "pendulum-swingup"
HIGHWAY = {"highway-merge": "merge-v0", "highway-fast": "highway-fast-v0"}
VIDEO_MODELS = {
    "rssm-32": f"{OUT}/rssm-32",
    "diffusion": f"{OUT}/diffusion",
    "diffusion-1": f"{OUT}/diffusion --set models.diffusion.steps=1",
}
# A quarter of the rows. Learning starts at the same step as with all rows.
SHORT_WINDOWS = "--set train.window=16 --set train.random_steps=4096"
DREAMER_VARIANTS = {
    "": "--set train.env_steps=48000",
    "-short": f"--set train.env_steps=48000 {SHORT_WINDOWS}",
    "-faster": f"--set train.learning_rate=1.6e-4 {SHORT_WINDOWS}",
}
# What the published code was run with too. It starts to learn after 1,024 env steps.
MATCHED = (
    "--set env.id=dmc:cartpole-swingup --set train.learning_rate=1.6e-4 --set train.window=16 "
    "--set train.random_steps=1024 --set train.env_steps=50000 --set eval.every=50000"
)
# DreamerV3's layers and losses, at a size and a learning rate that suit a CPU.
SMALL_DREAMER = (
    "env.id=gym:Pendulum-v1 models.dreamerv3.deter=128 models.dreamerv3.latents=16 "
    "models.dreamerv3.classes=8 models.dreamerv3.blocks=4 actor.starts=64 actor.depth=2 "
    "objective.discount=0.95 train.env_steps=16000 train.round_steps=400 train.window=16 "
    "train.learning_rate=2e-3 train.warm_up=50 eval.every=4000 train.average_over=100"
).replace(" ", " --set ")
# For the smallest budgets. The options of cem and icem were chosen on validation episodes.
FRUGAL = "--episodes 100 --set planners.cem.initial_std=0.7 --set planners.icem.beta=3 " + " ".join(
    f"--set planners.{name}.iterations=1" for name in ("cem", "icem", "mppi", "gradient", "constrained")
)

# Name to arguments. A comparison needs the run that is listed before it.
CASES = {
    "help": "--help",
    "smoke": "run smoke",
    **{f"quickstart-{seed}": f"run quickstart --seed {seed}" for seed in range(3)},
    **{
        f"{name}-{seed}": f"run {task} --seed {seed}"
        for name, task in PANEL.items()
        for seed in SEEDS.get(name, (1,))
    },
    **{
        f"{task}-controls": f"compare {OUT}/{task}-1 --planners search --policies controls:reach_then_carry"
        for task in METAWORLD
    },
    **{
        f"twin-{env.replace(':', '-')}": f"run dmc --env {env} --set train.env_steps={steps} --seed 1"
        for env, steps in TWINS.items()
    },
    "highway-default": "run --env gym:highway_env:highway-fast-v0 --set env.collision_key=crashed "
    "--set train.env_steps=12000 --set eval.episodes=100 --seed 1",
    **{name: f"run goals {task}" for name, task in GOALS.items()},
    **{f"{name}-plain": f"evaluate {OUT}/{name} {PLAIN_DISTANCE}" for name in GOALS},
    "slalom-hybrid": "run benchmarks/recipes/slalom.toml",
    "slalom-oracle": f"compare {SLALOM} --planners evolution,oracle --episodes 100 --budget 1920",
    "slalom-budgets": f"compare {SLALOM} --planners evolution,icem,cem,mppi,shooting --episodes 100 "
    "--budget 240 --budgets 240,960,3840",
    **{task: f"run {task}" for task in TASKS},
    "ensemble": "run quickstart --set preset=ensemble-cem",
    **{
        f"rssm-{task}-{seed}": f"run dmc --env dmc:{task} --set preset=rssm-actor --seed {seed}"
        for task in (*DMC, *ONE_SEED)
        for seed in range(3 if task in DMC else 1)
    },
    **{f"safety-{seed}": f"run safety --seed {seed}" for seed in range(3)},
    **{
        f"{name}-{seed}": f"run highway --set env.id=gym:highway_env:{env} --seed {seed}"
        for name, env in HIGHWAY.items()
        for seed in range(3 if name == "highway-merge" else 1)
    },
    **{
        f"{name}-controls": f"compare {OUT}/{name}-{seed} --planners policy --policies controls:slow_down"
        for name, seed in (("highway-merge", 1), ("highway-fast", 0))
    },
    "maze-controls": f"compare {OUT}/maze-1 --planners search --policies controls:towards_goal",
    "safety-planners": f"compare {OUT}/safety-0 --planners policy,guided,random",
    "jepa": "run quickstart --set preset=jepa-cem",
    "bfloat16": "run quickstart --set model.precision=bfloat16",
    "ghosts": "run ghosts",
    "ball": "run ball",
    **{f"ball-pixels-{seed}": f"run ball-pixels --seed {seed}" for seed in range(3)},
    **{axis: f"evaluate {MODEL} --axes {axis}" for axis in ("plausibility", "reasoning", "shift", "roles")},
    "pillars-v0": f"export {MODEL}",
    "offline": f"run offline --set data.source={OUT}/pillars-v0 --set env.id=pillars",
    "motor": "monitor --example",
    "gap": "run gap",
    "gap-merge": "run gap --set study.experiment=merge",
    "pixels": "run pixels",
    "diffusion": "run diffusion",
    "rssm-32": "run diffusion --set preset=rssm-cem --set train.batch=24 --set train.window=10",
    "diffusion-1": f"evaluate {VIDEO_MODELS['diffusion-1']}",
    **{
        f"{name}-video": f"evaluate {model} --axes video --episodes 32 --set agent.planner=controls:Wander"
        for name, model in VIDEO_MODELS.items()
    },
    **{
        f"{name}-roles": f"evaluate {model} --axes roles --episodes 50 --set roles.trajectories=[10,30]"
        for name, model in VIDEO_MODELS.items()
    },
    "dreamerv3-small": f"run dreamerv3 --set {SMALL_DREAMER}",
    **{
        f"dreamerv3-{task}{name}": f"run dreamerv3 --set env.id=dmc:{task} {keys}"
        for task in ("cartpole-swingup", "walker-walk")
        for name, keys in DREAMER_VARIANTS.items()
    },
    **{f"dreamerv3-matched-{seed}": f"run dreamerv3 {MATCHED} --seed {seed}" for seed in (1, 2, 3)},
    "guided": f"compare {OUT}/rssm-walker-walk-0 --planners policy,guided,mppi --episodes 10",
    "dreamerv3-guided": f"compare {OUT}/dreamerv3-small --planners policy,guided,random",
    "planners": f"compare {MODEL} --planners {PLANNERS},random --episodes 100",
    "oracle": f"compare {MODEL} --planners cem,oracle --episodes 100",
    "budgets": f"compare {MODEL} --planners cem,icem --budget 30 --budgets 20,30,40,50,60 {FRUGAL}",
    "budgets-others": f"compare {MODEL} --planners mppi,gradient,constrained --budget 40 "
    f"--budgets 40,60,80 {FRUGAL}",
    "budgets-shooting": f"compare {MODEL} --planners shooting --episodes 100 --budgets 480,960,1920",
    **{f"episodes-{n}": f"compare {MODEL} --planners cem --episodes {n}" for n in (100, 1000)},
    **{f"{task}-oracle": f"compare {OUT}/{task} --planners cem,oracle --episodes 30" for task in TASKS},
}


def timed(name: str, arguments: list[str]) -> bytes:
    """Runs Python, prints its time and peak memory, and returns its output."""
    started = time.monotonic()
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.getenv("PYTHONPATH")]))
    env = os.environ | {"PYTHONPATH": path}  # for the modules beside this one
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, env=env) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)  # unlike `wait`, it gives this child's peak memory
    if status:
        sys.exit(f"{name} failed.")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{name}: {time.monotonic() - started:.2f} s, {megabytes:.0f} MB")
    return output


def measure(name: str) -> None:
    arguments = CASES[name].split()
    if name != "help":
        shutil.rmtree(OUT / name, ignore_errors=True)  # or the run would resume
        arguments += ["--json", "--out", str(OUT / name)]
    output = timed(name, ["-m", "wmplan", *arguments])
    if name != "help":
        describe(json.loads(output))
    sys.stdout.flush()


def describe(result: dict[str, Any]) -> None:
    def line(figures: dict[str, Any]) -> str:
        names = [name for name in ("success", "collision", "safe_success", "return", "cost") if figures[name]]
        return ", ".join(f"{name} {figures[name]['mean']:.3f}" for name in names)

    for agent, figures in result.get("utility", {}).items():
        print(f"  {agent}: {line(figures)}")
        for kind, rate in figures.get("success_by_goal", {}).items():
            print(f"  {kind} goals: {rate['mean']:.3f}")
    for point in result.get("sweep", []):
        print(f"  {point['planner']} at {point['budget']}: {line(point)}")
    for kind, figures in (result.get("plausibility") or {}).items():
        if figures["pairs"]:
            print(f"  {kind}: pairs {figures['pairwise_acc']:.3f}, AUROC {figures['abs_auroc']:.3f}")
    if "rmse" in (curves := result.get("fidelity") or {}):
        i = min(10, len(curves["horizon"])) - 1
        for name, own in {
            "agent": curves,
            **{key: curves.get(key) for key in ("random", "contacts")},
        }.items():
            if own and i < len(own["horizon"]):
                errors = [own[key] and own[key][i] for key in ("rmse", "linear_rmse", "persistence_rmse")]
                print(f"  {name}, {own['starts']} starts: RMSE, linear, persistence at {i + 1}: {errors}")
        for name in sorted(curves.keys() & {"psnr", "ssim"}):
            print(f"  {name}: {curves[name][i]:.3f}, persistence {curves[f'persistence_{name}'][i]:.3f}")


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - CASES.keys():
        sys.exit(f"Unknown cases {sorted(unknown)}. Choices: {', '.join(CASES)}")
    for case in sys.argv[1:] or CASES:
        measure(case)
