"""Checks wmplan on this machine's GPU and takes every GPU figure, in stages of under five minutes.

The same command goes on where it stopped. Without --once, it also tries again what failed.
With --simulate it needs no GPU: simulated_gpu/sitecustomize.py sends the commands down the accelerator
branch on the CPU, at toy size.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from accelerator import figures
from accelerator.commands import OUT, Check, Outcome, run
from accelerator.toy import TOY
from rich.console import Console
from rich.table import Table

HERE = Path(__file__).absolute().parent
SAVED = OUT / "outcomes.json"
PARTS = ",".join(["toy", *figures.stages(toy_size=False)])
PAUSE_AFTER = 240.0  # seconds, which leaves time for a round to end and for its checkpoint

Stage = dict[str, Check]  # its checks run side by side, since their time goes into compiling on the host


def run_stage(stage: Stage, outcomes: dict[str, Outcome], environment: dict[str, str], limit: float) -> None:
    """Runs the checks that have not ended well, and starts none after `limit` seconds."""
    if len(stage) > 1:
        environment = environment | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    deadline = time.monotonic() + limit
    started: dict[str, Future[None]] = {}

    def run_one(name: str, check: Check) -> None:
        if check.after in started:
            started[check.after].result()
        needed = outcomes[check.after].state if check.after else "ok"
        spent = outcomes[name].seconds if name in outcomes else 0
        if needed == "paused" or time.monotonic() > deadline:
            outcomes[name] = Outcome("paused", spent)
        elif needed != "ok":
            outcomes[name] = Outcome("skipped", detail=f"it needs {check.after!r}")
        else:
            outcome = figures.judged(name, run(name, check, environment, limit))
            outcomes[name] = outcome._replace(seconds=spent + outcome.seconds)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for name, check in stage.items():
            if name not in outcomes or outcomes[name].state != "ok":
                started[name] = pool.submit(run_one, name, check)
    for future in started.values():
        future.result()


def run_stages(
    stages: list[Stage], outcomes: dict[str, Outcome], environment: dict[str, str], limit: float, once: bool
) -> None:
    """With `once`, it stops after the first stage that had work to do."""
    for stage in stages:
        # One stage at a time must get past a failure, so only a whole pass tries those again.
        ended = ("ok", "skipped", "FAILED") if once else ("ok",)
        is_due = any(name not in outcomes or outcomes[name].state not in ended for name in stage)
        while is_due:
            print(f"Running: {', '.join(stage)}", file=sys.stderr, flush=True)
            run_stage(stage, outcomes, environment, limit)
            SAVED.write_text(json.dumps(outcomes))
            if once:
                return
            is_due = any(outcomes[name].state == "paused" for name in stage)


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


def environment_for(simulate: bool) -> dict[str, str]:
    environment = dict(os.environ)
    folders = [HERE.parent / ".ci"]  # it has the model that `assess` scores
    if simulate:
        folders.append(HERE / "simulated_gpu")
        environment["WMPLAN_LOWERED"] = str(OUT / "lowered.jsonl")
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [*map(str, folders), os.getenv("PYTHONPATH")]))
    return environment


def show(outcomes: dict[str, Outcome], device: str) -> None:
    table = Table("check", "result", "seconds", "", title=device, caption=f"Logs are in {OUT / 'logs'}")
    for name, outcome in outcomes.items():
        seconds = f"{outcome.seconds:.0f}" if outcome.seconds else ""
        table.add_row(name, outcome.state, seconds, outcome.detail)
    Console(markup=False, highlight=False, width=130).print(table)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulate", action="store_true", help="use the CPU in place of a GPU")
    parser.add_argument("--parts", default=PARTS, help="default: %(default)s")
    parser.add_argument("--once", action="store_true", help="run only the next stage")
    parser.add_argument("--restart", action="store_true", help="drop the results so far")
    parser.add_argument(
        "--pause-after", type=float, default=PAUSE_AFTER, help="seconds; default: %(default)s"
    )
    options = parser.parse_args()
    parts = {"toy": TOY} | {name: {name: check} for name, check in figures.stages(options.simulate).items()}
    names = options.parts.split(",")
    if unknown := set(names) - parts.keys():
        parser.error(f"unknown parts: {', '.join(unknown)}")
    stages = [parts[name] for name in names]

    environment = environment_for(options.simulate)
    probe = [sys.executable, "-c", "import jax; print(jax.default_backend(), jax.devices()[0].device_kind)"]
    backend, _, device = subprocess.check_output(probe, env=environment, text=True).strip().partition(" ")
    if backend == "cpu":
        sys.exit(
            "JAX finds no GPU here. `make accelerator-simulation` checks what can be checked without one."
        )
    if options.simulate:
        device = "a simulated GPU, at toy size"
        stages = [{name: check for stage in stages for name, check in stage.items()}]  # nothing is timed
        if "quickstart" not in names:  # on a CPU, optimising toy programs takes longer than running them
            environment["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "true"

    # Results from another device must not pass for this one's.
    device_file = OUT / "device.txt"
    if options.restart or not device_file.exists() or device_file.read_text() != device:
        if device_file.exists() and not options.restart:
            sys.exit(f"{OUT} holds results from {device_file.read_text()}. --restart drops them.")
        shutil.rmtree(OUT, ignore_errors=True)
        (OUT / "logs").mkdir(parents=True)
        device_file.write_text(device)
        SAVED.write_text("{}")
    outcomes = {name: Outcome(*fields) for name, fields in json.loads(SAVED.read_text()).items()}
    run_stages(stages, outcomes, environment, options.pause_after, options.once)

    (OUT / "tables.md").write_text(tables := figures.tables(outcomes, device))
    if options.simulate:
        outcomes |= lowered(OUT / "lowered.jsonl")
    show(outcomes, device)
    print(tables)
    states = {name: outcomes.get(name, Outcome("paused")).state for stage in stages for name in stage}
    if left := [name for name, state in states.items() if state == "paused"]:
        print(f"The same command goes on with: {', '.join(left)}")
    # The simulation stands in for a test suite, in which nothing may go unchecked.
    return any(o.state == "FAILED" or (options.simulate and o.state == "skipped") for o in outcomes.values())


if __name__ == "__main__":
    sys.exit(main())
