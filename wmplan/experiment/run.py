"""Starts one run, or several seeds of one config in one process."""

import re
import threading
import time
from collections.abc import Container, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from wmplan.config.schema import Config
from wmplan.core import machine, progress
from wmplan.experiment import assembly, checks, memory
from wmplan.experiment.components import Components
from wmplan.experiment.job import Job, Paused
from wmplan.experiment.offline import open_environment, with_recorded_repeat
from wmplan.experiment.results import Summary
from wmplan.runs.folder import RunFolder
from wmplan.training.together import SeedBatch, UpdateBarrier


def run_experiment(
    config: Config, stem: str, out: str | Path | None, inherited: Container[str], started: float, quiet: bool
) -> Summary:
    """`stem` starts the default folder's name, and `inherited` holds the keys that shipped files set."""
    config = assembly.resolve(with_recorded_repeat(config))
    environment = open_environment(config)
    checks.check_memory(config, environment.spec, quiet)
    words = stem, Path(config.data.source).stem, config.env.id
    name = re.sub(r"[^\w-]+", "-", "-".join(filter(None, [*words, f"seed{config.seed}"])))
    folder, components = RunFolder(out or Path("runs") / name), Components(config, environment)
    if not folder.config.exists():
        for notice in assembly.check_ignored_options(config, components.model, inherited):
            progress.notice(notice, quiet)
    return _run_until_sigterm(Job(config, environment, components, folder, started, quiet))


def _run_until_sigterm(job: Job) -> Summary:
    """A scheduler sends SIGTERM shortly before SIGKILL, which leaves time to finish the round and save."""
    pause = threading.Event()

    def stop() -> None:
        pause.set()
        trainer = getattr(job, "trainer", None)
        if trainer and trainer.finished and trainer.progress in job.checkpoints.steps():
            raise Paused(f"{job.folder.path} is trained, but not yet scored.")  # nothing is left to save

    try:
        with machine.on_sigterm(stop):
            return job.run(pause=pause)
    except Paused as paused:
        raise Paused(
            f"Stopped by SIGTERM, with a checkpoint. {paused} The same command resumes it."
        ) from None


def run_together(
    runs: Sequence[tuple[Config, RunFolder]], pause: threading.Event
) -> Iterator[tuple[RunFolder, BaseException | None]]:
    """Runs resolved configs that differ in the seed alone, with their updates in one program.

    Yields each folder as its run ends, with the error that ended it, if any.
    """
    started, first, size = time.monotonic(), runs[0][0], len(runs)
    machine.configure_jax()
    environment = open_environment(first)
    memory.check(first, environment.spec, size)
    components = Components(first, environment)
    barrier = UpdateBarrier(SeedBatch(components.learner.update, size), size)

    def run_one(index: int, config: Config, folder: RunFolder) -> None:
        with barrier.join(index) as update:
            job = Job(config, environment, components, folder, started, quiet=True, together=size)
            job.run(update if size > 1 else None, pause)

    with ThreadPoolExecutor(size) as pool:
        folders = {pool.submit(run_one, index, *entry): entry[1] for index, entry in enumerate(runs)}
        try:
            for ended in as_completed(folders):
                yield folders[ended], ended.exception()
        except BaseException:
            pause.set()  # otherwise an interrupt would wait for every run to finish
            raise
