"""Checks wmplan on this machine's GPU, and prints one table.

It runs every command at toy size, then `quickstart` and `wmplan bench`. With --simulate it needs no GPU:
simulated_gpu/sitecustomize.py sends the commands down the accelerator branch on the CPU.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from rich.console import Console
from rich.table import Table

OUT = Path("runs/accelerator-check").absolute()
SAFE_SUCCESS = 0.95
# Rates to reach on an H200, in units a second: a multiple of a peer's. docs/speed.md has the peers' figures.
TARGETS = {"cem": 100 / 0.552, "guided": 1 / 0.0024, "updates": 2.5 * 54, "updates-seeds": 9 * 54}


class Check(NamedTuple):
    arguments: str  # of `wmplan`, or of Python if they start with -c
    after: str = ""  # the check whose files it reads
    needs: tuple[str, ...] = ()  # modules from extras


class Outcome(NamedTuple):
    state: str  # "ok", "skipped" or "FAILED"
    seconds: float = 0.0
    detail: str = ""
    result: Any = None


def sets(*settings: str) -> str:
    return " ".join(f"--set {setting}" for setting in settings)


SHORT = sets("train.env_steps=600", "train.random_steps=200", "train.round_steps=200", "eval.episodes=4")
PENDULUM = f"{SHORT} " + sets("env.id=gym:Pendulum-v1", "env.max_steps=25")
TINY_DREAMER = sets(
    "models.dreamerv3.deter=16", "models.dreamerv3.blocks=2", "actor.horizon=3", "train.window=4"
)
SHORT_PLANS = sets("agent.horizon=4", "agent.budget=200", "eval.pairs=8")
ROLES = sets("roles.trajectories=[3]", "roles.updates=100")
OWN_LOOP = (
    "import wmplan; agent, env = wmplan.load('smoke'), wmplan.make_env('pillars'); "
    "env.step(agent.act(env.reset(seed=0)[0])); print('{}')"
)
RATINGS = (
    "import csv, sys; rows = list(csv.DictReader(open('video/clips.csv'))); "
    "open('ratings.csv', 'w').write('clip,rating\\n' + ''.join(f\"{r['id']},{i + 1}\\n\" for i, r in "
    "enumerate(rows))); print('{}')"
)
DATA, VIDEO = ("minari", "h5py", "pandas", "pyarrow"), ("cv2", "pandas", "pyarrow")
# A check comes after the one that it waits for.
TOY = {
    "run": Check("run smoke --out smoke"),
    "run, C physics": Check(f"run smoke --out c {SHORT} {sets('env.backend=c', 'model.precision=bfloat16')}"),
    "run, pixels": Check(f"run smoke --out pixels {SHORT} {sets('env.pixels=true', 'env.image_size=16')}"),
    "run, dreamerv3": Check(f"run dreamerv3 --out dreamer {PENDULUM} {TINY_DREAMER} {sets('train.batch=4')}"),
    "run, default agent": Check(f"run --env pillars --out default {SHORT} {SHORT_PLANS}"),
    "sweep": Check(f"sweep smoke --out sweep --seeds 0,1 --together 2 {PENDULUM} {sets('model.kind=jepa')}"),
    "monitor": Check("monitor --example --out monitor", needs=DATA),
    "list": Check("list"),
    "evaluate, reasoning": Check("evaluate smoke --axes reasoning --out reasoning", "run"),
    "evaluate, shift": Check(f"evaluate smoke --axes shift --out shift {sets('shift.friction=[]')}", "run"),
    "evaluate, roles": Check(f"evaluate smoke --axes roles --episodes 4 --out roles {ROLES}", "run"),
    "compare": Check(
        "compare smoke --planners icem,gradient,oracle --budget 100 --episodes 2 --out compare", "run"
    ),
    "compare, guided": Check("compare dreamer --planners policy,guided --episodes 2", "run, dreamerv3"),
    "load, make_env": Check(f"-c {OWN_LOOP}", "run"),
    "export": Check("export smoke --out pillars-v0", "run", DATA),
    "run, offline": Check(
        "run offline --out offline "
        + sets("data.source=pillars-v0", "data.updates=40", "model.kind=ensemble"),
        "export",
    ),
    "run, study": Check(
        f"run gap --out study {ROLES} "
        + sets("study.runs=sweep/runs/seed0,sweep/runs/seed1", "study.trajectories=3", "eval.episodes=4"),
        "sweep",
        VIDEO,
    ),
    "report": Check("report sweep/runs/seed0 sweep/runs/seed1 --out report.html", "sweep"),
    "evaluate, video": Check(
        f"evaluate pixels --axes video {sets('video.backbone=none', 'video.frames=4')}", "run, pixels", VIDEO
    ),
    "video": Check(
        "video pixels/clips/generated pixels/clips/reference --backbone none --out video", "evaluate, video"
    ),
    "rate": Check("rate pixels/clips/generated", "evaluate, video"),
    "made-up ratings": Check(f"-c {RATINGS}", "video"),
    "agreement": Check("agreement video --ratings ratings.csv", "made-up ratings"),
}


def run(
    name: str, check: Check, environment: dict[str, str], before: Future[Outcome] | None = None
) -> Outcome:
    if before and before.result().state != "ok":
        return Outcome("skipped", detail=f"it needs {check.after!r}")
    if missing := [module for module in check.needs if not find_spec(module)]:
        return Outcome("skipped", detail=f"{missing[0]} is not installed")
    is_python = check.arguments.startswith("-c ")
    words = (
        check.arguments.split(" ", 1) if is_python else ["-m", "wmplan", *check.arguments.split(), "--json"]
    )
    started = time.monotonic()
    ended = subprocess.run([sys.executable, *words], cwd=OUT, env=environment, capture_output=True, text=True)
    seconds, last_line = time.monotonic() - started, ended.stderr.strip().rpartition("\n")[2]
    (OUT / "logs" / f"{name}.log").write_text(ended.stderr)
    if ended.returncode and "needs OpenGL" in last_line:
        return Outcome("skipped", seconds, "there is no OpenGL")
    if ended.returncode:
        return Outcome("FAILED", seconds, last_line[-300:])
    return Outcome("ok", seconds, result=json.loads(ended.stdout))


def toy_commands(environment: dict[str, str], simulate: bool) -> dict[str, Outcome]:
    """Side by side, since their time goes into compiling on the host."""
    environment = environment | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    if simulate:  # on a CPU, optimising these programs takes longer than running them
        environment["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "true"
    started: dict[str, Future[Outcome]] = {}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for name, check in TOY.items():
            started[name] = pool.submit(run, name, check, environment, started.get(check.after))
    return {name: future.result() for name, future in started.items()}


def quickstart(environment: dict[str, str]) -> dict[str, Outcome]:
    outcome = run("quickstart", Check("run quickstart --out quickstart"), environment)
    if outcome.result:
        rate = outcome.result["utility"]["cem"]["safe_success"]["mean"]
        detail = f"{rate:.1%} safe success; it needs {SAFE_SUCCESS:.0%}"
        outcome = outcome._replace(state="ok" if rate >= SAFE_SUCCESS else "FAILED", detail=detail)
    return {"quickstart": outcome}


def bench(environment: dict[str, str], simulate: bool) -> dict[str, Outcome]:
    """A rate under its target is reported and is no failure, since the targets are for one kind of GPU."""
    outcome = run("bench", Check("bench --overlap" + " --quick" * simulate), environment)
    if outcome.result and outcome.result["precision"] != "float32":
        outcome = outcome._replace(state="FAILED", detail="it is not in the precision of a default run")
    rows = {"bench": outcome}
    for name, case in outcome.result["cases"].items() if outcome.result and not simulate else ():
        detail = f"{case['per_second']:,.1f} {case['unit']}s/s in {outcome.result['precision']}"
        if name in TARGETS:
            detail += f"; {case['per_second'] / TARGETS[name]:.2f} times the H200 target"
        rows[f"bench, {name}"] = Outcome("ok", detail=detail)
    return rows


def lowered(path: Path) -> dict[str, Outcome]:
    """Counts the programs that were exported for CUDA, and names those that were not."""
    rows = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
    exported = [row["program"] for row in rows if not row["not_exported"]]
    detail = f"{len(exported)} programs from {len(set(exported))} places in the source"
    found = {"exported for CUDA": Outcome("ok" if exported else "FAILED", detail=detail)}
    for row in rows:
        if row["not_exported"]:
            found[f"not exported: {row['program']}"] = Outcome("ok", detail=row["not_exported"])
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulate", action="store_true", help="use the CPU in place of a GPU")
    parser.add_argument("--parts", default="toy,quickstart,bench", help="default: %(default)s")
    options, environment, started = parser.parse_args(), dict(os.environ), time.monotonic()
    parts = {
        "toy": lambda env: toy_commands(env, options.simulate),
        "quickstart": quickstart,
        "bench": lambda env: bench(env, options.simulate),
    }
    if unknown := set(options.parts.split(",")) - parts.keys():
        parser.error(f"unknown parts: {', '.join(unknown)}")
    if options.simulate:
        path = [
            str(Path(__file__).absolute().parent / "simulated_gpu"),
            *filter(None, [os.getenv("PYTHONPATH")]),
        ]
        environment |= {"PYTHONPATH": os.pathsep.join(path), "WMPLAN_LOWERED": str(OUT / "lowered.jsonl")}
    probe = [sys.executable, "-c", "import jax; print(jax.default_backend(), jax.devices()[0].device_kind)"]
    backend, _, kind = subprocess.check_output(probe, env=environment, text=True).strip().partition(" ")
    if backend == "cpu":
        sys.exit(
            "JAX finds no GPU here. `make accelerator-simulation` checks what can be checked without one."
        )
    shutil.rmtree(OUT, ignore_errors=True)
    (OUT / "logs").mkdir(parents=True)

    outcomes: dict[str, Outcome] = {}
    for part in options.parts.split(","):
        print(f"Running: {part}", file=sys.stderr, flush=True)
        outcomes |= parts[part](environment)
    if options.simulate:
        outcomes |= lowered(OUT / "lowered.jsonl")
    title = f"{'Simulated GPU' if options.simulate else kind}: {time.monotonic() - started:.0f} s"
    table = Table("check", "result", "seconds", "", title=title, caption=f"Logs are in {OUT / 'logs'}")
    for name, outcome in outcomes.items():
        table.add_row(
            name, outcome.state, f"{outcome.seconds:.0f}" if outcome.seconds else "", outcome.detail
        )
    Console(markup=False, highlight=False, width=130).print(table)
    # The simulation stands in for a test suite, in which nothing may go unchecked.
    return any(o.state == "FAILED" or (options.simulate and o.state == "skipped") for o in outcomes.values())


if __name__ == "__main__":
    sys.exit(main())
