"""Checks every run of a sweep, waits for all to end, and reports on them together."""

import os
import sys
import threading
import time
from collections import Counter
from contextlib import closing, nullcontext
from pathlib import Path
from typing import NotRequired, TypedDict

import jax
import msgspec

from wmplan.config.overrides import Overrides
from wmplan.config.schema import Config
from wmplan.core import machine, progress
from wmplan.core.errors import InputError, unknown
from wmplan.core.tables import RawTable
from wmplan.envs.environment import Environment
from wmplan.experiment import checks, fingerprint, memory, unused_settings
from wmplan.experiment.components import Components
from wmplan.experiment.job import Paused
from wmplan.experiment.offline import open_environment
from wmplan.launch.sweep import status
from wmplan.launch.sweep.local import Local, default_jobs
from wmplan.launch.sweep.plan import Entry, Grid, Names, Plan, error_at, make_plan
from wmplan.launch.sweep.slurm import Slurm, require_slurm
from wmplan.launch.sweep.worker import Assignment
from wmplan.report.page import report
from wmplan.runs.folder import FORMAT, RunFolder

LAUNCHERS = ("local", "slurm")
MAX_JOBS = 1024
_FILE = "sweep.json"


class SweepRun(status.RunStatus):
    name: str
    folder: str
    seed: int
    settings: RawTable  # its value for each swept key


class SweepResult(TypedDict):
    """The runs, and how many are in each state."""

    format: int
    runs: list[SweepRun]
    done: int
    running: int
    waiting: int
    failed: int
    report: NotRequired[str | None]  # None if no run is done; absent with `status_only`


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
) -> SweepResult:
    """Runs every combination of tasks, agents, grid values and seeds, and reports on them.

    Returns each run's state. A run that fails raises nothing: it is counted in `failed`.
    """
    if launcher not in LAUNCHERS:
        raise unknown("launcher", launcher, LAUNCHERS)
    if not (1 <= together <= MAX_JOBS and (jobs is None or 1 <= jobs <= MAX_JOBS)):
        raise InputError(f"--jobs and --together must be between 1 and {MAX_JOBS}.")
    with machine.without_preallocation():  # importing a user's model may start JAX
        plan = make_plan(experiment, seeds, grid, tasks, agents, overrides, quiet)
    root = RunFolder(out)
    result = run_plan(plan, root, launcher, jobs, together, status_only, quiet)
    return result if status_only else {**result, "report": _report(root, result)}


def run_plan(
    plan: Plan,
    root: RunFolder,
    launcher: str = "local",
    jobs: int | None = None,
    together: int = 1,
    status_only: bool = False,
    quiet: bool = False,
) -> SweepResult:
    if root.config.exists():
        raise InputError(f"{root.path} is the folder of a single run. Choose another --out.")
    for entry in (entry for point in plan.points for entry in point):
        checks.check_same_experiment(_folder(root, entry), entry.config)
    if status_only:
        return _result(root, plan)
    if launcher == "slurm":
        require_slurm()
    machine.configure_jax(trains=True)
    with machine.without_preallocation():
        jax.devices()  # starts JAX, which this process needs only to check configs
    assignments, needed = _assignments(root, plan, together, launcher, quiet)
    with root.locked(results=()):
        root.check(_FILE, "report.html")
        logs = RunFolder(root.path / "logs").created().path
        if launcher == "slurm":
            chosen: Local | Slurm = Slurm(root, logs, plan.slurm, jobs)
        else:
            chosen = Local(logs, jobs or default_jobs(needed, together))
        _write_start(root, _result(root, plan))
        stop = threading.Event()
        with closing(chosen), machine.on_sigterm(stop.set) if launcher == "local" else nullcontext():
            _run_all(chosen, assignments, sum(map(len, plan.points)), quiet, stop)
        result = _result(root, plan)
        root.write_json(_FILE, result)
        return result


def _write_start(root: RunFolder, result: SweepResult) -> None:
    """The list and the report of an earlier sweep are kept, unless this one has all of its runs."""
    before: SweepResult | None = root.read_json(_FILE)
    if before and not {run["name"] for run in before["runs"]} <= {run["name"] for run in result["runs"]}:
        root.keep_earlier(_FILE, "report.html")
    root.write_json(_FILE, result)


def _folder(root: RunFolder, entry: Entry) -> RunFolder:
    return RunFolder(root.path / "runs" / entry.name)


def _assignments(
    root: RunFolder, plan: Plan, together: int, launcher: str, quiet: bool
) -> tuple[list[Assignment], int]:
    """Makes every check that a run would. Also returns the bytes that the largest assignment needs."""
    total = None if launcher == "local" else plan.slurm.memory_gb * 2**30 or memory.LARGEST_NODE
    environments: dict[bytes, Environment] = {}
    assignments = []
    needed = 0
    for point in plan.points:
        config = point[0].config
        try:
            key = msgspec.json.encode([config.env, config.data, config.goals, config.train.solid])
            environment = environments[key] = environments.get(key) or open_environment(config)
            for entry in point:
                _reopen_if_stale(_folder(root, entry), entry.config, environment)
            todo = [entry for entry in point if not status.is_done(_folder(root, entry), entry.config)]
            if not todo:
                continue
            needed = max(needed, memory.check(config, environment.spec, min(together, len(todo)), total))
            Components(config, environment)  # building the parts checks them
            if not any(_folder(root, entry).config.exists() for entry in point):
                unused_settings.check_interleaved(config, todo[0].overrides, quiet)
            checks.as_toml(config)
        except InputError as error:
            raise error_at(error, point[0].point) from None
        for start in range(0, len(todo), together):
            runs = {str(_folder(root, e).path.absolute()): e.config for e in todo[start : start + together]}
            assignments.append(Assignment(runs, [os.path.abspath(entry) for entry in sys.path]))
    return assignments, needed


def _reopen_if_stale(folder: RunFolder, config: Config, environment: Environment) -> None:
    """Refuses a run whose env, data, planner or model has changed. Other edits make it be scored again."""
    if not folder.in_use() and not fingerprint.has_current_scores(folder, config, environment):
        folder.check("report.html")
        folder.keep_earlier("report.html")  # without it the run is not done


def _run_all(
    launcher: Local | Slurm, assignments: list[Assignment], total: int, quiet: bool, stop: threading.Event
) -> None:
    left = {path for assignment in assignments for path in assignment.runs}
    progress.notice(f"{total} runs, of which {total - len(left)} are done and skipped.", quiet)
    for path in left:
        status.clear_error(RunFolder(path))
    launcher.submit(assignments)
    running: set[str] = set()
    with progress.bar("Runs", total, quiet, total - len(left)) as advance:
        while left:
            if stop.is_set() and isinstance(launcher, Local):
                launcher.pause()
                raise Paused("Stopped by SIGTERM. The same command resumes each run from its checkpoint.")
            for assignment, ending in launcher.poll():
                for folder, config in assignment.folders():
                    found = status.read(folder, config)
                    if found["state"] not in ("done", "failed"):
                        status.record_error(folder, ending)
                    error = found["state"] != "done" and (found["error"] or ending)
                    name = folder.path.name
                    progress.notice(f"failed   {name}: {error}" if error else f"done     {name}", quiet)
                    left.remove(str(folder.path))
                    advance()
            before, running = running, {path for assignment in launcher.active() for path in assignment.runs}
            for path in sorted(running - before):
                progress.notice(f"running  {Path(path).name}", quiet)
            time.sleep(0.2)


def _result(root: RunFolder, plan: Plan) -> SweepResult:
    runs: list[SweepRun] = [
        {
            "name": entry.name,
            "folder": str(_folder(root, entry).path),
            "seed": entry.config.seed,
            "settings": msgspec.to_builtins(entry.point),
            **status.read(_folder(root, entry), entry.config),
        }
        for point in plan.points
        for entry in point
    ]
    counts = Counter(run["state"] for run in runs)
    return {
        "format": FORMAT,
        "runs": runs,
        "done": counts["done"],
        "running": counts["running"],
        "waiting": counts["waiting"],
        "failed": counts["failed"],
    }


def _report(root: RunFolder, result: SweepResult) -> str | None:
    done = [run["folder"] for run in result["runs"] if run["state"] == "done"]
    if not done:
        root.keep_earlier("report.html")
        return None
    warnings = [
        f"{run['name']} failed and is in no mean, which may bias the results: {run['error']}"
        for run in result["runs"]
        if run["state"] != "done"
    ]
    return report(done, root.path / "report.html", warnings=warnings)["report"]
