"""Starts one run, or several seeds of one config in one process."""

import re
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from wmplan.config.loading import from_table
from wmplan.config.schema import Config
from wmplan.core import machine, progress, sources
from wmplan.core.tables import RawTable, merge
from wmplan.envs.environment import Environment
from wmplan.experiment import adaptation, assembly, checks, memory, unused_settings
from wmplan.experiment.components import Components
from wmplan.experiment.job import Job, Paused
from wmplan.experiment.offline import open_environment, with_recorded_repeat
from wmplan.experiment.results import Summary
from wmplan.runs.checkpoints import Checkpoints
from wmplan.runs.folder import RunFolder
from wmplan.runs.migrations.environments import judged_as_stored
from wmplan.training.together import Barrier


def run_experiment(
    table: RawTable, given: RawTable, stem: str, out: str | Path | None, started: float, quiet: bool
) -> Summary:
    """`table` is the experiment's and `given` the user's. `stem` starts the default folder's name."""
    plain = from_table(merge(table, given))
    _leave_room_on_the_gpu(plain)
    words = stem, Path(plain.data.source).stem, plain.env.id
    name = re.sub(r"[^\w-]+", "-", "-".join(filter(None, [*words, f"seed{plain.seed}"])))
    folder = RunFolder(out or Path("runs") / name)
    adapted = adaptation.choose(table, given)
    config = assembly.resolve(with_recorded_repeat(from_table(merge(adapted.table, given))))
    unused_settings.check_overrides(given, [config.model.kind])
    unused_settings.check_file(table, [config.model.kind], quiet)
    environment = _environment_of(config, [folder])
    environment.notes.trial_steps += adapted.trial_steps
    memory.check(config, environment.spec, quiet=quiet)
    components = Components(config, environment)
    if adapted.notice:
        progress.notice(adapted.notice, quiet)
    if not folder.config.exists():
        unused_settings.check_interleaved(config, given, quiet)
    return _run_until_sigterm(Job(config, environment, components, folder, started, quiet))


def _environment_of(config: Config, folders: Sequence[RunFolder]) -> Environment:
    """Which images a resumed run saw has to be known before its envs are made."""
    environment = open_environment(config)
    for folder in folders:
        if environment.spec.tiled and (checkpoint := Checkpoints(folder.checkpoints).latest()):
            return judged_as_stored(environment, config.env, checks.saved_spec(checkpoint))
    return environment


def _leave_room_on_the_gpu(config: Config) -> None:
    """The video scorers use PyTorch, and so may anything of the user's."""
    if "video" in config.eval.axes or config.env.python or sources.has_users_code(config):
        machine.share_gpu()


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
    """Runs resolved configs that differ in the seed alone, and train them in one program.

    Yields each folder as its run ends, with the error that ended it, if any.
    """
    started = time.monotonic()
    first = runs[0][0]
    size = len(runs)
    machine.configure_jax(trains=True)
    _leave_room_on_the_gpu(first)
    environment = _environment_of(first, [folder for _, folder in runs])
    memory.check(first, environment.spec, size)
    components = Components(first, environment)
    barrier = Barrier(size)

    def run_one(index: int, config: Config, folder: RunFolder) -> None:
        with barrier.join(index) as share:
            job = Job(config, environment, components, folder, started, quiet=True, together=size)
            job.run(share if size > 1 else None, pause)

    with ThreadPoolExecutor(size) as pool:
        folders = {pool.submit(run_one, index, *entry): entry[1] for index, entry in enumerate(runs)}
        try:
            for ended in as_completed(folders):
                yield folders[ended], ended.exception()
        except BaseException:
            pause.set()  # otherwise an interrupt would wait for every run to finish
            raise
