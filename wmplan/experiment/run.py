"""`wmplan run`: train, plan, score, report."""

import re
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec

from wmplan.agents.random import Random
from wmplan.core.episode import Episode
from wmplan.core.protocols import HostEnvs
from wmplan.core.seeds import Stream
from wmplan.evaluation import utility
from wmplan.evaluation.forecaster import Forecaster
from wmplan.evaluation.paths import paths
from wmplan.evaluation.video import dream_video
from wmplan.experiment import assembly, guards, progress
from wmplan.experiment.config import Config
from wmplan.experiment.scoring import Scorer
from wmplan.experiment.settings import Overrides, load_config
from wmplan.experiment.worlds import World, make_world
from wmplan.report.page import write_report
from wmplan.rollout.decider import Decider
from wmplan.rollout.host import HostDriver
from wmplan.runs.checkpoints import Checkpoints
from wmplan.runs.folder import FORMAT, RunFolder, write_bytes, write_text
from wmplan.training.trainer import Trainer

_RANDOM_HOLD = 0.6


def run(
    experiment: str | Path,
    out: str | Path | None = None,
    seed: int | None = None,
    overrides: Overrides = (),
    *,
    quiet: bool = False,
) -> dict[str, Any]:
    """Runs or resumes an experiment in the folder `out`, and returns its summary."""
    started = time.monotonic()
    config = assembly.resolve(load_config(experiment, overrides, seed))
    world = make_world(config.env)
    guards.check_memory(config, world.spec, quiet)
    name = re.sub(r"[^\w-]+", "-", f"{Path(experiment).stem}-{config.env.id}-seed{config.seed}")
    folder = RunFolder(out or Path("runs") / name)
    with closing(world.lanes()) as train_lanes, closing(world.lanes()) as eval_lanes:
        job = _Job(config, world, folder, train_lanes, eval_lanes, started, quiet)
        with folder.locked():
            job.open()
            job.train()
            return job.finish()


class _Job:
    def __init__(
        self,
        config: Config,
        world: World,
        folder: RunFolder,
        train_lanes: HostEnvs,
        eval_lanes: HostEnvs,
        started: float,
        quiet: bool,
    ) -> None:
        self.config, self.world, self.folder, self.started, self.quiet = config, world, folder, started, quiet
        spec, planner, train = world.spec, config.agent.planner, config.train
        model = assembly.make_model(config, spec)
        self.scorer = Scorer(config, world, eval_lanes, assembly.make_mpc(config, spec, model, planner))
        self.forecaster = Forecaster(model, spec.image)
        agents = Random(spec.actions, _RANDOM_HOLD), assembly.make_collector(config, spec, model)
        drivers = [HostDriver(train_lanes, Decider(agent), config.env.action_repeat) for agent in agents]
        learner = assembly.make_learner(config, spec, model)
        self.trainer = Trainer(train, learner, spec, config.seed, *drivers)
        self.checkpoints = Checkpoints(folder.checkpoints)
        # Times have a file of their own, so that metrics.jsonl is the same in every repeat of a run.
        self.logs: dict[str, list[dict[str, Any]]] = {"metrics.jsonl": [], "timings.jsonl": []}
        self.resumed_from = 0

    def open(self) -> None:
        """Takes up the last checkpoint, if any. Writes nothing until it is known to fit."""
        guards.check_same_experiment(self.folder, self.config)
        if checkpoint := self.checkpoints.latest():
            guards.check_same_spaces(checkpoint, self.world.spec)
            guards.check_budget_not_spent(checkpoint, self.config)
            self.trainer.restore(checkpoint)
            self.logs, self.resumed_from = checkpoint.record["logs"], self.trainer.counts.env_steps
            self.started -= self.logs["timings.jsonl"][-1]["wall_seconds"]
            progress.notice(f"Resuming {self.folder.path} from {self.resumed_from} env steps.", self.quiet)
        write_text(self.folder.config, guards.as_toml(self.config))
        for name, rows in self.logs.items():
            self.folder.write_lines(name, rows)  # drops the rows that came after the checkpoint

    def train(self) -> None:
        config, trainer = self.config, self.trainer
        with progress.bar("Training", config.train.env_steps, self.quiet, self.resumed_from) as advance:
            while not trainer.finished:
                before = trainer.counts.env_steps
                row = trainer.round()
                if trainer.counts.updates and self._due(before, config.eval.every):
                    row |= self._score(Stream.VALIDATION, config.eval.validation_episodes)[1]
                self._log(row)
                if self._due(before, config.train.checkpoint_every):
                    record = {"counts": asdict(trainer.counts), "spec": msgspec.to_builtins(self.world.spec)}
                    keep = config.train.keep_checkpoints
                    self.checkpoints.save(
                        row["env_steps"], trainer.trees(), record | {"logs": self.logs}, keep
                    )
                advance(trainer.counts.env_steps - before)

    def _due(self, before: int, every: int) -> bool:
        return self.trainer.finished or self.trainer.counts.env_steps // every > before // every

    def _log(self, row: dict[str, Any]) -> None:
        timing = {"env_steps": row["env_steps"], "wall_seconds": time.monotonic() - self.started}
        for name, entry in ("metrics.jsonl", row), ("timings.jsonl", timing):
            self.logs[name].append(entry)
            self.folder.write_lines(name, [entry], append=True)

    def _score(
        self, stream: Stream, episodes: int, tick: Callable[[], Any] = lambda: None
    ) -> tuple[utility.Played, dict[str, Any]]:
        params, moments = self.trainer.params, self.trainer.moments
        played = self.scorer.play(params, moments, self.config.seed, stream, episodes, tick)
        return played, {
            "eval_env_steps": sum(row["env_steps"] for row in played.rows),
            "utility": {self.config.agent.planner: utility.summarise([played.rows])},
            "fidelity": self.scorer.fidelity(self.forecaster, params, moments, played),
        }

    def finish(self) -> dict[str, Any]:
        config, trainer, world, agent = self.config, self.trainer, self.world, self.config.agent.planner
        with progress.bar("Evaluating", config.eval.episodes, self.quiet) as advance:
            played, scores = self._score(Stream.TEST, config.eval.episodes, advance)
        scores["eval_env_steps"] += sum(row.get("eval_env_steps", 0) for row in self.logs["metrics.jsonl"])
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
            "channels": [] if world.spec.image else world.spec.channels,
            **scores,
            "plausibility": None,
            "warnings": guards.warnings(config, trainer, scores["utility"][agent]),
        }
        self.folder.write_csv("episodes.csv", [{"agent": agent} | row for row in played.rows])
        self._illustrate(played.episodes)
        self.folder.write_json("summary.json", summary)
        write_report([self.folder.path])
        return summary

    def _illustrate(self, episodes: list[Episode]) -> None:
        """Writes what the report shows of single episodes."""
        spec, env, params = self.world.spec, self.world.task_env, self.trainer.params
        horizon, panels = self.config.eval.horizon, []
        if not spec.image:
            task = env.task if env else None
            panels = paths(self.forecaster, params, self.trainer.moments, episodes, horizon, spec, task)
        elif episodes:
            write_bytes(
                self.folder.path / "dream.webp", dream_video(self.forecaster, params, episodes, horizon)
            )
        self.folder.write_json("paths.json", {"format": FORMAT, "panels": panels})
