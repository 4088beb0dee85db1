"""Checks every run of a sweep, follows them to their ends, and reports on them together."""

import os
import sys
import threading
import time
from collections import Counter
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import jax
import msgspec

from wmplan.config.overrides import Overrides
from wmplan.core import machine, progress
from wmplan.core.errors import InputError, unknown
from wmplan.envs.environment import Environment
from wmplan.experiment import assembly, checks, memory
from wmplan.experiment.components import Components
from wmplan.experiment.job import Paused
from wmplan.experiment.offline import open_environment
from wmplan.launch.sweep import status
from wmplan.launch.sweep.local import Local, default_jobs
from wmplan.launch.sweep.plan import Entry, Grid, Names, Plan, located, make_plan
from wmplan.launch.sweep.slurm import Slurm, require_slurm
from wmplan.launch.sweep.worker import Order
from wmplan.report.page import report
from wmplan.runs.folder import FORMAT, RunFolder
from wmplan.runs.tensorboard import require_writer

LAUNCHERS = ("local", "slurm")
MAX_JOBS = 1024


def sweep(
    experiment: str | Path,
    out: str | Path,
    seeds: Names = None,
    grid: Grid = (),
    launcher: str = "local",
    *,
    tasks: Names = None,
    agents: Names = None,
    overrides: Overrides = (),
    jobs: int | None = None,
    together: int = 1,
    status_only: bool = False,
    quiet: bool = False,
) -> dict[str, Any]:
    """Returns each run's state. A run that fails raises nothing: it is counted in `failed`."""
    if launcher not in LAUNCHERS:
        raise unknown("launcher", launcher, LAUNCHERS)
    if not (1 <= together <= MAX_JOBS and (jobs is None or 1 <= jobs <= MAX_JOBS)):
        raise InputError(f"--jobs and --together must be between 1 and {MAX_JOBS}.")
    with machine.without_preallocation():  # importing a user's model may start JAX
        plan, home = make_plan(experiment, seeds, grid, tasks, agents, overrides), RunFolder(out)
    result = run_plan(plan, home, launcher, jobs, together, status_only, quiet)
    return result if status_only else result | {"report": _report(home, result)}


def run_plan(
    plan: Plan,
    home: RunFolder,
    launcher: str = "local",
    jobs: int | None = None,
    together: int = 1,
    status_only: bool = False,
    quiet: bool = False,
) -> dict[str, Any]:
    if home.config.exists():
        raise InputError(f"{home.path} is the folder of a single run. Choose another --out.")
    for entry in (entry for point in plan.points for entry in point):
        checks.check_same_experiment(_folder(home, entry), entry.config)
    if status_only:
        return _result(home, plan)
    if launcher == "slurm":
        require_slurm()
    machine.configure_jax()
    with machine.without_preallocation():
        jax.devices()  # starts JAX, which this process needs only to check configs
    orders, needed = _orders(home, plan, together, launcher)
    with home.locked(results=()):
        logs = RunFolder(home.path / "logs").created().path
        if launcher == "slurm":
            chosen: Local | Slurm = Slurm(home, logs, plan.slurm, jobs)
        else:
            chosen = Local(logs, jobs or default_jobs(needed, together))
        home.write_json("sweep.json", _result(home, plan))
        stop = threading.Event()
        with closing(chosen), machine.on_sigterm(stop.set) if launcher == "local" else nullcontext():
            _follow(chosen, orders, sum(map(len, plan.points)), quiet, stop)
        result = _result(home, plan)
        home.write_json("sweep.json", result)
        return result


def _folder(home: RunFolder, entry: Entry) -> RunFolder:
    return RunFolder(home.path / "runs" / entry.name)


def _orders(home: RunFolder, plan: Plan, together: int, launcher: str) -> tuple[list[Order], int]:
    """Refuses whatever a run would. Also returns the bytes that the largest order needs."""
    total = None if launcher == "local" else plan.slurm.memory_gb * 2**30 or memory.LARGEST_NODE
    environments: dict[bytes, Environment] = {}
    orders, needed = [], 0
    for point in plan.points:
        todo = [entry for entry in point if not status.is_done(_folder(home, entry), entry.config)]
        if not todo:
            continue
        config = todo[0].config
        try:
            key = msgspec.json.encode([config.env, config.data, config.train.solid])
            environment = environments[key] = environments.get(key) or open_environment(config)
            needed = max(needed, memory.check(config, environment.spec, min(together, len(todo)), total))
            model = Components(config, environment).model
            if not any(_folder(home, entry).config.exists() for entry in point):
                assembly.check_ignored_options(config, model, todo[0].inherited)
            checks.as_toml(config)
            if config.log.tensorboard:
                require_writer()
        except InputError as error:
            raise located(error, todo[0].point) from None
        for start in range(0, len(todo), together):
            runs = {str(_folder(home, e).path.absolute()): e.config for e in todo[start : start + together]}
            orders.append(Order(runs, [os.path.abspath(entry) for entry in sys.path]))
    return orders, needed


def _follow(
    launcher: Local | Slurm, orders: list[Order], total: int, quiet: bool, stop: threading.Event
) -> None:
    left = {path for order in orders for path in order.runs}
    progress.notice(f"{total} runs, of which {total - len(left)} are done and skipped.", quiet)
    for path in left:
        status.clear_error(RunFolder(path))
    launcher.submit(orders)
    running: set[str] = set()
    with progress.bar("Runs", total, quiet, total - len(left)) as advance:
        while left:
            if stop.is_set() and isinstance(launcher, Local):
                launcher.pause()
                raise Paused("Stopped by SIGTERM. The same command resumes each run from its checkpoint.")
            for order, how in launcher.poll():
                for folder, config in order.folders():
                    found = status.look(folder, config)
                    if found["state"] not in ("done", "failed"):
                        status.record_error(folder, how)
                    error = found["state"] != "done" and (found["error"] or how)
                    name = folder.path.name
                    progress.notice(f"failed   {name}: {error}" if error else f"done     {name}", quiet)
                    left.remove(str(folder.path))
                    advance()
            before, running = running, {path for order in launcher.active() for path in order.runs}
            for path in sorted(running - before):
                progress.notice(f"running  {Path(path).name}", quiet)
            time.sleep(0.2)


def _result(home: RunFolder, plan: Plan) -> dict[str, Any]:
    runs = [
        {
            "name": entry.name,
            "folder": str(_folder(home, entry).path),
            "seed": entry.config.seed,
            "settings": msgspec.to_builtins(entry.point),
            **status.look(_folder(home, entry), entry.config),
        }
        for point in plan.points
        for entry in point
    ]
    counts = Counter(run["state"] for run in runs)
    return {"format": FORMAT, "runs": runs, **{state: counts[state] for state in status.STATES}}


def _report(home: RunFolder, result: dict[str, Any]) -> str | None:
    done = [run["folder"] for run in result["runs"] if run["state"] == "done"]
    if not done:
        (home.path / "report.html").unlink(missing_ok=True)
        return None
    warnings = [
        f"{run['name']} failed and is in no mean, which may flatter the rest: {run['error']}"
        for run in result["runs"]
        if run["state"] != "done"
    ]
    return report(done, home.path / "report.html", warnings=warnings)["report"]
