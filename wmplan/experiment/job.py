"""One seed's run, from its folder's last checkpoint to its report."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

import msgspec

from wmplan.config.schema import Config
from wmplan.core import machine, progress
from wmplan.core.errors import InputError, RunError
from wmplan.core.seeds import Stream
from wmplan.core.sources import source_digest
from wmplan.data.device_replay import DeviceReplay
from wmplan.data.replay import replay_spec
from wmplan.envs.environment import Environment
from wmplan.evaluation.context import Context
from wmplan.evaluation.cost_budget import budget_warnings, calibrate
from wmplan.evaluation.diagnosis import diagnose
from wmplan.evaluation.fidelity.axis import Fidelity
from wmplan.evaluation.utility.axis import Utility
from wmplan.experiment import checks, fingerprint, learning
from wmplan.experiment.components import Components, make_replay
from wmplan.experiment.fingerprint import RunFingerprint
from wmplan.experiment.finish import finish_run
from wmplan.experiment.results import MetricsRow, Summary, TimingRow
from wmplan.experiment.run_warnings import run_warnings
from wmplan.rollout.lockstep import Lockstep
from wmplan.runs.checkpoints import Checkpoints
from wmplan.runs.folder import FORMAT, RunFolder
from wmplan.runs.migrations.environments import judged_as_stored
from wmplan.runs.snapshots import Snapshots
from wmplan.runs.summary import RunInfo, RunMachine
from wmplan.runs.tensorboard import Board
from wmplan.training.compiled_rounds import CompiledRounds
from wmplan.training.interleaved import Interleaved
from wmplan.training.loop import Trainer
from wmplan.training.offline import Offline
from wmplan.training.rounds import Rounds
from wmplan.training.together import Share


class Paused(RunError):
    """The run was asked to stop, and has saved a checkpoint."""


@dataclass
class Job:
    config: Config
    environment: Environment
    components: Components
    folder: RunFolder
    started: float
    quiet: bool
    together: int = 1  # seeds that share the process

    def __post_init__(self) -> None:
        self.machine: RunMachine = {**machine.describe(), "seeds_together": self.together}
        self.checkpoints = Checkpoints(self.folder.checkpoints)
        self.metrics: list[MetricsRow] = []
        self.timings: list[TimingRow] = []
        self.resumed_from = 0
        self.source = source_digest(self.config)  # now, since the files may be edited while the run goes on
        self.warnings: list[str] = []
        self.board: Board | None = None

    def run(self, share: Share | None = None, pause: threading.Event | None = None) -> Summary:
        """Once `pause` is set, the round in progress is the last. With `share`, seeds train together."""
        share = share or (lambda program: program)
        config = self.config
        environment = self.environment
        if environment.data and environment.has_env and not environment.task_env:
            checks.trial_step(environment)  # otherwise a faulty env would show only after offline training
        checks.check_env_has_cost(config, environment)
        with ExitStack() as stack:
            self.trainer = self._make_trainer(stack, share)
            self.trainer.update = share(self.trainer.update)
            self.eval_envs = (
                stack.enter_context(closing(environment.make_envs())) if environment.has_env else None
            )
            stack.enter_context(self.folder.locked())
            self._open()
            stack.enter_context(self._cleared_if_it_cannot_start())
            if config.log.tensorboard:
                board = Board(self.folder.path / "tensorboard", self.metrics)
                self.board = stack.enter_context(closing(board))
            self._train(pause or threading.Event())
            return self._finish()

    @property
    def logs(self) -> dict[str, Sequence[Mapping[str, object]]]:
        return {"metrics.jsonl": self.metrics, "timings.jsonl": self.timings}

    def _make_trainer(self, stack: ExitStack, share: Share) -> Trainer:
        config = self.config
        components = self.components
        spec = self.environment.spec
        held = replay_spec(spec, components.model)
        trainer_of = partial(Trainer, config.train, spec, config.seed, components.learner)
        if data := self.environment.data:
            rows = sum(len(episode.actions) for episode in data.train)
            trainer = trainer_of(Offline(config.data.updates), make_replay(config, held, rows, self.together))
            trainer.preload(data.train)
            return trainer
        envs = stack.enter_context(closing(components.training_environment.make_envs()))
        if learning.is_interleaved(config):
            lockstep = Lockstep(envs, config.env.action_repeat, config.seed)
            shapes = components.learner.param_shapes(spec)
            interleaved = Interleaved(config.train, lockstep, components.collecting.controller, shapes)
            return trainer_of(interleaved, interleaved.replay, config.objective.budget)
        program = components.round
        replay = make_replay(config, held, config.train.capacity, self.together, compiled=bool(program))
        # Side by side, many episodes would share a short round and get a few steps each.
        slots = program.slots if program else envs.size if config.train.short_episodes else None
        drivers = components.random.driver(envs, slots=slots), components.collecting.driver(envs, slots=slots)
        rounds = (
            CompiledRounds(config.train, config.seed, *drivers, replay, program, share(program.run))
            if program and isinstance(replay, DeviceReplay)
            else Rounds(config.train, config.seed, *drivers, replay)
        )
        return trainer_of(rounds, replay, config.objective.budget)

    def _open(self) -> None:
        """Resumes from the last checkpoint, if any. Writes nothing until it is known to match the config."""
        checks.check_same_experiment(self.folder, self.config)
        self.folder.check(fingerprint.FILE)
        if checkpoint := self.checkpoints.latest():
            checks.check_same_spaces(checkpoint, self.environment.spec)
            checks.check_same_data(checkpoint.path, checkpoint.record.get("data"), self.environment.data)
            checks.check_budget_not_spent(checkpoint, self.config)
            self.environment = judged_as_stored(
                self.environment, self.config.env, checks.saved_spec(checkpoint)
            )
            self.fingerprint = fingerprint.resumed(self.folder, self.config, self.environment)
            self.trainer.restore(checkpoint)
            logs = checkpoint.record["logs"]
            self.metrics = logs["metrics.jsonl"]
            self.timings = logs["timings.jsonl"]
            self.resumed_from = self.trainer.counts.env_steps
            self.started -= self.timings[-1]["wall_seconds"]
            progress.notice(f"Resuming {self.folder.path} from {self._progress()}.", self.quiet)
        else:
            self.fingerprint = RunFingerprint.take(self.config, self.environment)
        self.trainer.snapshots = Snapshots(self.folder)
        self.trainer.snapshots.rewind(self.trainer.counts.updates)
        starts, self.warnings = checks.earlier_starts(self.folder)
        starts.append({"from_env_steps": self.resumed_from, **self.machine})
        self.folder.write_start(checks.as_toml(self.config), starts)
        for name, rows in self.logs.items():
            self.folder.write_lines(name, rows)  # drops the rows that came after the checkpoint

    @contextmanager
    def _cleared_if_it_cannot_start(self) -> Iterator[None]:
        """Without this, the config of a run that saved nothing would block a rerun with corrected keys."""
        try:
            yield
        except (InputError, RunError) as error:
            could_not_start = isinstance(error, InputError) or not self.metrics
            saved = self.folder.checkpoints.exists() or (self.folder.path / "summary.json").exists()
            if could_not_start and not saved:
                with suppress(RunError):
                    self.folder.delete(*self.logs, "environment.json", self.folder.config.name)
                    Snapshots(self.folder).clear()
            raise

    def _train(self, pause: threading.Event) -> None:
        trainer = self.trainer
        with progress.bar("Training", trainer.budget, self.quiet, trainer.progress) as advance:
            while not trainer.finished:
                before = trainer.progress
                row: MetricsRow = {**trainer.round()}
                self.fingerprint.add(trainer.played.repeatable)
                if trainer.counts.updates and self._due(before, self.config.eval.every):
                    self._validate(row)
                self._log(row)
                pausing = pause.is_set()
                if pausing or self._due(before, self.config.train.checkpoint_every):
                    self._save()
                if pausing:
                    raise Paused(f"{self.folder.path} is paused at {self._progress()}.")
                advance(trainer.progress - before)

    def _progress(self) -> str:
        return f"{self.trainer.progress} {'updates' if self.environment.data else 'env steps'}"

    def _save(self) -> None:
        trainer = self.trainer
        record = trainer.record() | {"spec": msgspec.to_builtins(self.environment.spec), "logs": self.logs}
        if data := self.environment.data:
            record["data"] = data.about["digest"]
        self.fingerprint.write(self.folder.path / fingerprint.FILE)
        self.checkpoints.save(trainer.progress, trainer.trees(), record, self.config.train.keep_checkpoints)

    def _due(self, before: int, every: int) -> bool:
        return self.trainer.finished or self.trainer.progress // every > before // every

    def _log(self, row: MetricsRow) -> None:
        self.metrics.append(row)
        self.timings.append({"env_steps": row["env_steps"], "wall_seconds": time.monotonic() - self.started})
        for name, rows in self.logs.items():
            self.folder.write_lines(name, rows[-1:], append=True)
        if self.board:
            self.board.add(row)

    def _context(self, stream: Stream) -> Context:
        components = self.components
        context = Context(
            self.config,
            self.environment,
            self.eval_envs,
            components.model,
            self.trainer.params,
            self.trainer.moments,
            components.forecaster,
            components.planning,
            components.random if components.training_environment is components.environment else None,
        )
        if stream == Stream.VALIDATION:
            return replace(context, stream=stream, episodes=self.config.eval.validation_episodes)
        return replace(context, out=self.folder.path, quiet=self.quiet, started=self.started)

    def _validate(self, row: MetricsRow) -> None:
        """Adds the validation scores to `row`."""
        context = self._context(Stream.VALIDATION)
        utility = Utility().score(context)
        fidelity = Fidelity().score(context)
        row.update({"eval_env_steps": context.env_steps, "utility": utility, "fidelity": fidelity})
        if self.components.training_environment is self.components.environment:  # they repeat there only
            self.fingerprint.add(context.rollouts.episodes)

    def _finish(self) -> Summary:
        config = self.config
        trainer = self.trainer
        environment = self.environment
        agent = config.agent.planner
        context = self._context(Stream.TEST)
        calibration = calibrate(context)
        scores = self.components.evaluation.score(context)
        findings = budget_warnings(calibration) + diagnose(context)
        validated = sum(row.get("eval_env_steps", 0) for row in self.metrics)
        info: RunInfo = {
            "format": FORMAT,
            "env": config.env.id,
            "seed": config.seed,
            "folder": str(self.folder.path),
            "model": config.model.kind,
            "agent": agent,
            "env_steps": trainer.counts.env_steps,
            "agent_steps": trainer.counts.agent_steps,
            "updates": trainer.counts.updates,
            "diverged_episodes": trainer.counts.diverged_episodes,
            "resumed_from_env_steps": self.resumed_from,
            "wall_seconds": time.monotonic() - self.started,
            "environment": self.machine,
            "channels": environment.channels,
            "eval_env_steps": context.env_steps + validated + environment.notes.trial_steps,
            "warnings": run_warnings(config, trainer, scores["utility"][agent], environment)
            + findings
            + self.warnings,
        }
        if environment.data:
            info["data"] = environment.data.about
        if calibration:
            info["calibration"] = calibration
        summary = finish_run(self.folder, context, info, scores)
        self.fingerprint.sources.scored_with = self.source
        self.fingerprint.write(self.folder.path / fingerprint.FILE)
        return summary
