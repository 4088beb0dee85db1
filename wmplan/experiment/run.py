"""`wmplan run`: train, plan, score, report."""

import re
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from wmplan.experiment import assembly, guards, machine, memory, progress
from wmplan.experiment.config import Config
from wmplan.experiment.job import Job, Paused
from wmplan.experiment.offline import open_world, with_recorded_repeat
from wmplan.experiment.programs import Programs
from wmplan.experiment.settings import (
    Overrides,
    inherited_keys,
    is_sweep,
    load_config,
    nested,
    read_experiment,
)
from wmplan.runs.folder import RunFolder
from wmplan.training.together import Meeting, SeedBatch


def run(
    experiment: str | Path,
    out: str | Path | None = None,
    seed: int | None = None,
    overrides: Overrides = (),
    *,
    quiet: bool = False,
) -> dict[str, Any]:
    """Runs or resumes an experiment in the folder `out`, and returns its summary, or that of a study."""
    started = time.monotonic()
    machine.configure_jax()
    if not is_sweep(experiment) and "study" in (file := read_experiment(experiment)):
        from wmplan.experiment.study.command import study  # needs an extra, and starts runs itself

        return study(Path(experiment).stem, file, out, seed, overrides, quiet)
    config = assembly.resolve(with_recorded_repeat(load_config(experiment, overrides, seed)))
    world = open_world(config)
    guards.check_memory(config, world.spec, quiet)
    words = Path(experiment).stem, Path(config.data.source).stem, config.env.id
    name = re.sub(r"[^\w-]+", "-", "-".join(filter(None, [*words, f"seed{config.seed}"])))
    folder = RunFolder(out or Path("runs") / name)
    programs = Programs(config, world)
    if not folder.config.exists():
        inherited = inherited_keys(read_experiment(experiment), nested(overrides))
        for notice in assembly.check_ignored_options(config, programs.model, inherited):
            progress.notice(notice, quiet)
    return _run_until_sigterm(Job(config, world, programs, folder, started, quiet))


def _run_until_sigterm(job: Job) -> dict[str, Any]:
    """A scheduler sends SIGTERM a little before it kills, which leaves time to end the round and save."""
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
    world = open_world(first)
    memory.check(first, world.spec, size)
    programs = Programs(first, world)
    meeting = Meeting(SeedBatch(programs.learner.update, size), size)

    def one(place: int, config: Config, folder: RunFolder) -> None:
        with meeting.seat(place) as update:
            job = Job(config, world, programs, folder, started, quiet=True, together=size)
            job.run(update if size > 1 else None, pause)

    with ThreadPoolExecutor(size) as pool:
        folders = {pool.submit(one, place, *entry): entry[1] for place, entry in enumerate(runs)}
        try:
            for ended in as_completed(folders):
                yield folders[ended], ended.exception()
        except BaseException:
            pause.set()  # or an interrupt would wait for whole runs
            raise
