"""Runs assignments as Slurm job arrays, through submitit.

Results are read from the run folders, so none of submitit's pickles is loaded here.
"""

import getpass
import re
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path
from typing import Any

import msgspec

from wmplan.config.schema import Config
from wmplan.core import machine
from wmplan.core.errors import InputError, RunError
from wmplan.launch.sweep.slurm_config import SlurmConfig
from wmplan.launch.sweep.worker import Assignment, work
from wmplan.runs.folder import FORMAT, RunFolder, writing

_ARRAY_SIZE = 1000  # Slurm's usual MaxArraySize
_JOBS = "slurm.json"


def require_slurm() -> Any:
    try:
        import submitit
    except ImportError:
        raise InputError("--launcher slurm needs an extra: pip install '.[slurm]'") from None
    if missing := [command for command in ("sbatch", "srun", "squeue") if not shutil.which(command)]:
        raise InputError(f"--launcher slurm needs Slurm, and {missing[0]} is not on the PATH.")
    return submitit


def _is_preempted(job: str) -> bool:
    """Slurm sends SIGTERM for `scancel` too. A cancelled job is not running, and has no PreemptTime."""
    shown = subprocess.run(["scontrol", "show", "job", job], capture_output=True, text=True).stdout
    return bool(re.search(r"\bJobState=RUNNING\b|\bPreemptTime=\d", shown))


class Requeueable:
    """What submitit calls on a node.

    On the warning signal before the time limit, submitit calls `checkpoint` and requeues the job. It
    ignores SIGTERM, which is all that many clusters send on pre-emption, so that is handled here.
    """

    def __init__(self, grace_seconds: int) -> None:
        self._grace_seconds = grace_seconds

    def __call__(self, assignment: bytes) -> None:
        # The run gets its own thread, since the main thread handles signals and must wait for a checkpoint.
        self._pause = threading.Event()
        arguments = msgspec.json.decode(assignment, type=Assignment), self._pause
        self._saved, self._unfinished = threading.Event(), True
        with machine.on_sigterm(self._pause.set):
            threading.Thread(target=self._work, args=arguments, daemon=True).start()
            while not (self._saved.wait(0.2) or self._pause.is_set()):
                pass
            if not self._pause.is_set():
                return
            self._wait_for_checkpoint()
            job = require_slurm().JobEnvironment()
            if self._unfinished and _is_preempted(job.job_id):
                signal.raise_signal(signal.Signals[f"SIG{job.USR_SIG}"])  # submitit requeues, and exits

    def _wait_for_checkpoint(self) -> None:
        self._pause.set()
        self._deadline = getattr(self, "_deadline", time.monotonic() + 0.7 * self._grace_seconds)
        self._saved.wait(max(self._deadline - time.monotonic(), 0))

    def _work(self, assignment: Assignment, pause: threading.Event) -> None:
        try:
            self._unfinished = work(assignment, pause)
        finally:
            self._saved.set()

    def checkpoint(self, assignment: bytes) -> Any:
        """If the round does not end in time, the run goes on from the checkpoint before."""
        if hasattr(self, "_saved"):
            self._wait_for_checkpoint()
        return require_slurm().helpers.DelayedSubmission(Requeueable(self._grace_seconds), assignment)


class Slurm:
    def __init__(self, out: RunFolder, logs: Path, config: SlurmConfig, jobs: int | None) -> None:
        self._out, self._logs, self._grace_seconds = out, logs, config.grace_seconds
        if "%" in str(logs.absolute()):
            raise InputError("Slurm reads % in a path as a pattern. Choose an --out without one.")
        self._executor = require_slurm().SlurmExecutor(logs, max_num_timeout=config.requeues)
        asked = {
            "partition": config.partition,
            "account": config.account,
            "qos": config.qos,
            "constraint": config.constraint,
            "time": config.minutes,
            "cpus_per_task": config.cpus,
            "gpus_per_node": config.gpus,
            "mem": config.memory_gb and f"{config.memory_gb * 1024:.0f}M",
            "signal_delay_s": config.grace_seconds,
            "array_parallelism": jobs,
            "additional_parameters": {"requeue": True},
        }
        self._executor.update_parameters(job_name="wmplan", **{k: v for k, v in asked.items() if v})
        self._queued: dict[str, Assignment] = {}  # by job id
        self._started: set[str] = set()
        self._next_poll, self._since = 0.0, time.monotonic()

    def submit(self, assignments: list[Assignment]) -> None:
        """Runs that an earlier call left in the queue are followed, and not submitted again."""
        self._out.check(_JOBS)
        known, queue = (self._out.read_json(_JOBS) or {"jobs": {}})["jobs"], self._queue()
        if queue is None:
            raise RunError("Slurm does not answer `squeue`. Nothing was submitted.")
        fresh = []
        for assignment in assignments:
            runs: dict[str, Config] = {}
            for path, config in assignment.runs.items():
                if (job := known.get(Path(path).name)) in queue:
                    self._queued.setdefault(job, Assignment({}, assignment.import_path)).runs[path] = config
                else:
                    runs[path] = config
            fresh += [Assignment(runs, assignment.import_path)] * bool(runs)
        for start in range(0, len(fresh), _ARRAY_SIZE):
            part = fresh[start : start + _ARRAY_SIZE]
            for assignment, job in zip(part, self._submit_array(part), strict=True):
                self._queued[job] = assignment
                known |= {Path(path).name: job for path in assignment.runs}
            self._out.write_json(_JOBS, {"format": FORMAT, "jobs": known})

    def _submit_array(self, assignments: list[Assignment]) -> list[str]:
        try:
            with writing(self._logs):
                jobs = self._executor.map_array(
                    Requeueable(self._grace_seconds),
                    [msgspec.json.encode(assignment) for assignment in assignments],
                )
        except require_slurm().core.utils.FailedJobError as error:
            raise InputError(f"Slurm refused the jobs. Check the keys in [slurm]. {error}") from None
        return [job.job_id for job in jobs]

    def active(self) -> list[Assignment]:
        return [assignment for job, assignment in self._queued.items() if job in self._started]

    def poll(self) -> list[tuple[Assignment, str]]:
        """The assignments whose jobs have left the queue. It asks less often as time passes."""
        if (now := time.monotonic()) < self._next_poll:
            return []
        self._next_poll = now + min(1 + (now - self._since) / 60, 30)
        if (queue := self._queue()) is None:  # the controller is busy, and the jobs may still be running
            return []
        self._started = {job for job, state in queue.items() if state == "RUNNING"}
        return [
            (self._queued.pop(job), f"Its Slurm job ended early. See {self._logs / job}_0_log.err")
            for job in list(self._queued)
            if job not in queue
        ]

    def close(self) -> None:
        """The jobs go on, and the same command reattaches to them."""

    def _queue(self) -> dict[str, str] | None:
        """From squeue, since submitit's own states need an accounting database."""
        command = [
            "squeue",
            "--noheader",
            "--all",
            "--array",
            "--format=%i %T",
            f"--user={getpass.getuser()}",
        ]
        answer = subprocess.run(command, capture_output=True, text=True)
        return None if answer.returncode else dict(line.split() for line in answer.stdout.splitlines())
