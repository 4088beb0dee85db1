"""Records small runs with a released version, and measures them in the same way with any version.

The tests compare today's measurements with the recorded ones. To record a run that is missing:

    mkdir RELEASE && git archive f42c9cc | tar -x -C RELEASE
    PYTHONPATH=RELEASE python tests/released_runs.py NAME...
"""

import json
import shutil
import sys
import tarfile
import tempfile
import tomllib
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import jax
import numpy as np
import pytest
from released_toys import Yard

import wmplan
from wmplan.runs.folder import RunFolder

RELEASED = Path(__file__).resolve().parent / "runs/released"
RECIPES = tomllib.loads((RELEASED / "recipes.toml").read_text())
NAMES = [*RECIPES["runs"], "outside", "format-1", "format-1-dreamerv3", "format-1-pixels"]
RUN = Path("run")  # relative, so that a stored run names no folder of the machine that made it
OBSERVED_STEPS = 3


def unpack(name):
    """Puts the run at RUN, and any dataset beside it."""
    if (RELEASED / name).is_dir():
        shutil.copytree(RELEASED / name, RUN)
        return
    with tarfile.open(RELEASED / f"{name}.tar.xz") as archive:
        archive.extractall(filter="data")


def recorded(name):
    return json.loads((RELEASED / "numbers" / f"{name}.json").read_text())


def first_observations(config):
    """In the env's own form, under one fixed action."""
    env = wmplan.make_env(config.env.id, pixels=config.env.pixels, image_size=config.env.image_size)
    observations = [env.reset(seed=0)[0]]
    while len(observations) < OBSERVED_STEPS:
        observations.append(env.step(env.action_space.high)[0])
    return observations


def actions(agent):
    return [np.ravel(agent.act(obs)).tolist() for obs in first_observations(agent.config)]


def forecast(agent):
    """What the model expects over two steps, after it has seen the first observations."""
    model = agent.model
    observations = np.stack([agent.spec.flatten(obs) for obs in first_observations(agent.config)])
    plan = np.linspace(-1, 1, 2 * agent.spec.actions.size, dtype=np.float32).reshape(2, -1)

    @jax.jit
    def roll_out(params):
        def observe(belief, obs):
            return model.observe(params, belief, plan[1], obs, None), None

        def imagine(belief, action):
            belief = model.imagine(params, belief, action, None)
            outcome = model.predict(params, belief)
            obs = model.decode(params, belief)
            return belief, {
                "obs": obs[:: 1 + obs.size // 20],  # a sample of an image's pixels
                "reward": outcome.reward,
                "cost": outcome.cost,
                "continues": outcome.continues,
            }

        belief, _ = jax.lax.scan(observe, model.initial(params), observations)
        return jax.lax.scan(imagine, belief, plan)[1]

    return {name: values.tolist() for name, values in roll_out(agent.params).items()}


def scores():
    result = wmplan.evaluate(RUN, "utility,fidelity", quiet=True)
    [utility] = result["utility"].values()
    return {"return": utility["return"]["mean"], "rmse": result["fidelity"]["rmse"]}


class RoundLoggedError(Exception):
    """Holds the row. It ends a resumed run early, since the final evaluation would take long to compile."""


def resumed():
    """The first round with new updates, after the budget is raised."""
    summary = json.loads((RUN / "summary.json").read_text())
    budget = {"data.updates": 120} if "data" in summary else {"train.env_steps": 4000}

    def stop_at_new_updates(folder, name, rows, append=False):
        if name == "metrics.jsonl" and rows[-1]["updates"] > summary["updates"]:
            raise RoundLoggedError(rows[-1])

    with patch.object(RunFolder, "write_lines", stop_at_new_updates), pytest.raises(RoundLoggedError) as stop:
        wmplan.run(RUN / "config.toml", RUN, overrides=budget, quiet=True)
    [row] = stop.value.args
    names = "env_steps", "updates", "train_return", "multiplier"
    measured = {name: row[name] for name in names if row.get(name) is not None}
    return measured | {"losses": sorted(row["loss"].values())}  # some terms have had other names


def measure():
    """What the stored agent does and expects."""
    agent = wmplan.load(RUN)
    numbers = {"actions": actions(agent), "scores": scores()}
    if not agent.config.model.outside:
        numbers["forecast"] = forecast(agent)
    return numbers


def write_dataset(path):
    env = Yard()
    random = np.random.default_rng(0)
    rows = []
    for seed in range(20):
        obs, _ = env.reset(seed=seed)
        truncated = False
        while not truncated:
            action = random.uniform(-1, 1, 2).astype(np.float32)
            next_obs, reward, terminated, truncated, _ = env.step(action)
            rows.append((obs, action, next_obs, reward, terminated, truncated))
            obs = next_obs
    names = "observations", "actions", "next_observations", "rewards", "terminals", "timeouts"
    np.savez(path, **dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True)))


def assess():
    env = RECIPES["all"]["env.id"]
    return wmplan.assess("released_toys:Sluggish", env, RUN, overrides=RECIPES["outside"], quiet=True)


def make_run(name):
    if name == "outside":
        assess()
        return
    settings = RECIPES["all"] | RECIPES["runs"][name]
    if "data.source" in settings:
        write_dataset(settings["data.source"])
    Path("empty.toml").write_text("format = 1")
    wmplan.run("empty.toml", RUN, overrides=settings)
    Path("empty.toml").unlink()
    if "objective.cost_budget" in settings:
        wmplan.compare(RUN, planners=["mppi", "random"], budgets=[96, 192], cost_budgets=[2.0])


def pack(name):
    def without_extras(member):
        is_extra = member.name.endswith((".html", ".webp", "clips.json", ".lock"))
        return None if is_extra else member.replace(uname="", gname="", deep=False)

    with tarfile.open(RELEASED / f"{name}.tar.xz", "x:xz") as archive:
        for path in Path().iterdir():
            archive.add(path, filter=without_extras)


def record(name):
    if not (RELEASED / name).is_dir() and not (RELEASED / f"{name}.tar.xz").exists():
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            make_run(name)
            pack(name)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        unpack(name)
        numbers = measure()
        if name != "outside":
            numbers["resumed"] = resumed()
    (RELEASED / "numbers" / f"{name}.json").write_text(json.dumps(numbers) + "\n")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        record(name)
