"""One seed's run, from its folder's last checkpoint to its report."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict, replace
from typing import Any

import msgspec

from wmplan.core.episode import Episode
from wmplan.core.errors import InputError, RunError
from wmplan.core.seeds import Stream
from wmplan.evaluation import utility
from wmplan.evaluation.paths import paths
from wmplan.evaluation.video import dream_video
from wmplan.experiment import axes, guards, machine, progress, qualification
from wmplan.experiment.config import Config
from wmplan.experiment.programs import Programs, make_replay
from wmplan.experiment.scoring import Scorer, held_out, random_episodes
from wmplan.experiment.worlds import World
from wmplan.report.page import write_report
from wmplan.runs.checkpoints import Checkpoints
from wmplan.runs.folder import FORMAT, RunFolder, write_bytes, write_text
from wmplan.runs.tensorboard import Board, require_writer
from wmplan.training.offline import OfflineTrainer
from wmplan.training.trainer import Trainer

_DRAWING = threading.Lock()  # Matplotlib's settings are global


class Paused(RunError):
    """The run was asked to stop, and has saved a checkpoint."""


class Job:
    def __init__(
        self,
        config: Config,
        world: World,
        programs: Programs,
        folder: RunFolder,
        started: float,
        quiet: bool,
        together: int = 1,
    ) -> None:
        """`together` counts the seeds that share the process."""
        self.config, self.world, self.folder, self.started, self.quiet = config, world, folder, started, quiet
        self.programs, self.forecaster, self.together = programs, programs.forecaster, together
        self.environment = machine.describe() | {"seeds_together": together}
        self.checkpoints = Checkpoints(folder.checkpoints)
        # Times have a file of their own, so that metrics.jsonl is the same in every repeat of a run.
        self.logs: dict[str, list[dict[str, Any]]] = {"metrics.jsonl": [], "timings.jsonl": []}
        self.resumed_from = 0
        self.warnings: list[str] = []
        self.board: Board | None = None
        if config.log.tensorboard:
            require_writer()

    def run(
        self, update: Callable[..., Any] | None = None, pause: threading.Event | None = None
    ) -> dict[str, Any]:
        """Returns the summary. Once `pause` is set, the round in progress is the last."""
        config, world = self.config, self.world
        guards.check_env_before_offline_training(world)
        with ExitStack() as stack:
            self.trainer = self._make_trainer(stack, update)
            eval_lanes = stack.enter_context(closing(world.lanes())) if world.has_env else None
            stack.enter_context(self.folder.locked())
            self.eval_lanes = eval_lanes
            self.scorer = Scorer(config, world, eval_lanes, self.programs.planning)
            self._open()
            stack.enter_context(self._cleared_if_it_cannot_start())
            if config.log.tensorboard:
                board = Board(self.folder.path / "tensorboard", self.logs["metrics.jsonl"])
                self.board = stack.enter_context(closing(board))
            self._train(pause or threading.Event())
            return self._finish()

    def _make_trainer(self, stack: ExitStack, update: Callable[..., Any] | None) -> Trainer:
        config, spec, programs = self.config, self.world.spec, self.programs
        shared = config.train, programs.learner, spec, config.seed
        if data := self.world.data:
            replay = make_replay(config, spec, self.together, sum(len(e.actions) for e in data.train))
            return OfflineTrainer(*shared, data.train, config.data.updates, replay, update)
        lanes = stack.enter_context(closing(programs.training_world.lanes()))
        drivers = programs.wandering.driver(lanes), programs.collecting.driver(lanes)
        return Trainer(*shared, *drivers, make_replay(config, spec, self.together), update)

    def _open(self) -> None:
        """Takes up the last checkpoint, if any. Writes nothing until it is known to fit."""
        guards.check_same_experiment(self.folder, self.config)
        if checkpoint := self.checkpoints.latest():
            guards.check_same_spaces(checkpoint, self.world.spec)
            guards.check_same_data(checkpoint, self.world.data)
            guards.check_budget_not_spent(checkpoint, self.config)
            self.trainer.restore(checkpoint)
            self.logs, self.resumed_from = checkpoint.record["logs"], self.trainer.counts.env_steps
            self.started -= self.logs["timings.jsonl"][-1]["wall_seconds"]
            progress.notice(f"Resuming {self.folder.path} from {self._progress()}.", self.quiet)
        starts, self.warnings = guards.earlier_starts(self.folder)
        starts.append({"from_env_steps": self.resumed_from} | self.environment)
        write_text(self.folder.config, guards.as_toml(self.config))
        self.folder.write_json("environment.json", {"format": FORMAT, "starts": starts})
        for name, rows in self.logs.items():
            self.folder.write_lines(name, rows)  # drops the rows that came after the checkpoint

    @contextmanager
    def _cleared_if_it_cannot_start(self) -> Iterator[None]:
        """Without this, the config of a run that saved nothing would block a rerun with corrected keys."""
        try:
            yield
        except (InputError, RunError) as error:
            could_not_start = isinstance(error, InputError) or not self.logs["metrics.jsonl"]
            saved = self.folder.checkpoints.exists() or (self.folder.path / "summary.json").exists()
            if could_not_start and not saved:
                with suppress(OSError):
                    for name in *self.logs, "environment.json", self.folder.config.name:
                        (self.folder.path / name).unlink(missing_ok=True)
            raise

    def _train(self, pause: threading.Event) -> None:
        config, trainer = self.config, self.trainer
        with progress.bar("Training", trainer.budget, self.quiet, trainer.progress) as advance:
            while not trainer.finished:
                before = trainer.progress
                row = trainer.round()
                if trainer.counts.updates and self._due(before, config.eval.every):
                    row |= self._score(Stream.VALIDATION, config.eval.validation_episodes)[1]
                self._log(row)
                pausing = pause.is_set()
                if pausing or self._due(before, config.train.checkpoint_every):
                    self._save()
                if pausing:
                    raise Paused(f"{self.folder.path} is paused at {self._progress()}.")
                advance(trainer.progress - before)

    def _progress(self) -> str:
        return f"{self.trainer.progress} {'updates' if self.world.data else 'env steps'}"

    def _save(self) -> None:
        trainer, data = self.trainer, self.world.data
        record = {"counts": asdict(trainer.counts), "spec": msgspec.to_builtins(self.world.spec)}
        record |= {"logs": self.logs} | ({"data": data.about["digest"]} if data else {})
        self.checkpoints.save(trainer.progress, trainer.trees(), record, self.config.train.keep_checkpoints)

    def _due(self, before: int, every: int) -> bool:
        return self.trainer.finished or self.trainer.progress // every > before // every

    def _log(self, row: dict[str, Any]) -> None:
        timing = {"env_steps": row["env_steps"], "wall_seconds": time.monotonic() - self.started}
        for name, entry in ("metrics.jsonl", row), ("timings.jsonl", timing):
            self.logs[name].append(entry)
            self.folder.write_lines(name, [entry], append=True)
        if self.board:
            self.board.add(row)

    def _score(
        self, stream: Stream, episodes: int, tick: Callable[[], Any] = lambda: None
    ) -> tuple[utility.Played, dict[str, Any]]:
        params, moments = self.trainer.params, self.trainer.moments
        played = self.scorer.play(params, moments, self.config.seed, stream, episodes, tick)
        played = replace(played, episodes=held_out(self.world, stream, lambda: played))
        random = self._random_episodes() if stream == Stream.TEST else None
        return played, {
            "eval_env_steps": sum(row["env_steps"] for row in played.rows + (random.rows if random else [])),
            "utility": {self.config.agent.planner: utility.summarise([played.rows])},
            "fidelity": self.scorer.fidelity(
                self.forecaster, params, moments, played, random.episodes if random else None
            ),
        }

    def _random_episodes(self) -> utility.Played:
        trainer, compiled = self.trainer, self.programs.wandering if self.config.train.solid else None
        return random_episodes(
            self.config, self.world, self.eval_lanes, trainer.params, trainer.moments, compiled
        )

    def _finish(self) -> dict[str, Any]:
        config, trainer, world, agent = self.config, self.trainer, self.world, self.config.agent.planner
        with progress.bar("Evaluating", config.eval.episodes, self.quiet) as advance:
            played, scores = self._score(Stream.TEST, config.eval.episodes, advance)
        scores["eval_env_steps"] += sum(row.get("eval_env_steps", 0) for row in self.logs["metrics.jsonl"])
        watcher = self.programs.watcher
        scores["plausibility"] = axes.plausibility(config, world, watcher, trainer.params, played.episodes)
        scores |= qualification.qualify(config, scores, scores.keys())
        summary = {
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
            "environment": self.environment,
            "channels": world.channels,
            **({"data": world.data.about} if world.data else {}),
            **scores,
            "warnings": guards.warnings(config, trainer, scores["utility"][agent], world) + self.warnings,
        }
        self.folder.write_csv("episodes.csv", [{"agent": agent} | row for row in played.rows])
        self._illustrate(played.episodes)
        self.folder.write_json("summary.json", summary)
        with _DRAWING:
            write_report([self.folder.path])
        return summary

    def _illustrate(self, episodes: list[Episode]) -> None:
        """Writes what the report shows of single episodes."""
        spec, env, params = self.world.spec, self.world.task_env, self.trainer.params
        horizon, panels = self.config.eval.horizon, []
        if not spec.image:
            task = env.task if env else None
            panels = paths(
                self.forecaster,
                params,
                self.trainer.moments,
                episodes,
                horizon,
                spec,
                task,
                self.world.channels,
            )
        elif episodes:
            write_bytes(
                self.folder.path / "dream.webp", dream_video(self.forecaster, params, episodes, horizon)
            )
        self.folder.write_json("paths.json", {"format": FORMAT, "panels": panels})
