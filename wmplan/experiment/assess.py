"""`wmplan assess`: scores a model that was trained elsewhere, and writes a run folder."""

import re
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, cast

import numpy as np
from msgspec.structs import replace

from wmplan.config.overrides import Overrides
from wmplan.config.schema import Config
from wmplan.core import machine, objects, optional, progress
from wmplan.core.episode import Episode
from wmplan.core.errors import InputError, RunError
from wmplan.core.protocols import HostEnvs, Params, WorldModel
from wmplan.core.seeds import Stream, episode_seed, episode_seeds
from wmplan.data.moments import Moments
from wmplan.envs.environment import Environment
from wmplan.evaluation.context import Context, make_runner
from wmplan.evaluation.cost_budget import budget_warnings, calibrate
from wmplan.evaluation.forecaster import Forecaster, spread_starts
from wmplan.evaluation.scoring import Evaluation, own_axes
from wmplan.experiment import assembly, checks
from wmplan.experiment.assessment import saved_model
from wmplan.experiment.assessment.config import assessment_config, observation_layout
from wmplan.experiment.assessment.journal import Journal
from wmplan.experiment.assessment.stamps import AgentStamper
from wmplan.experiment.assessment.warnings import assessment_warnings
from wmplan.experiment.finish import finish_run
from wmplan.experiment.policy import EnvName
from wmplan.experiment.results import Summary
from wmplan.models.outside.contract import check_contract
from wmplan.models.outside.fingerprint import make_cases, take_fingerprint
from wmplan.models.outside.model import OutsideModel
from wmplan.models.outside.predictor import Predictor
from wmplan.models.outside.trials import Trials
from wmplan.models.outside.user_code import as_bad_input
from wmplan.models.outside.wiring import wiring_warnings
from wmplan.report.axes import Scores
from wmplan.rollout.checks import check_step
from wmplan.rollout.script import play_scripts
from wmplan.runs.checkpoints import Checkpoints
from wmplan.runs.folder import FORMAT, RunFolder
from wmplan.runs.summary import RunInfo, RunMachine

_TRIALS, _TRIAL_STEPS = 8, 16
_REFERENCE_EPISODES, _REFERENCE_STEPS = 32, 512
_IMAGE_REFERENCE_EPISODES, _IMAGE_REFERENCE_STEPS = 8, 32


@objects.accepting_objects()
def assess(
    model: Any,
    env: EnvName,
    out: str | Path | None = None,
    seed: int | None = None,
    overrides: Overrides = (),
    *,
    quiet: bool = False,
) -> Summary:
    """Scores a model that was trained elsewhere, and returns the summary of the run folder that it writes.

    `model` has a method `predict(obs, actions, plans)`, or makes such an object, or is the `module:object`
    of either. Nothing is trained. The same call resumes an assessment that stopped.
    """
    started = time.monotonic()
    machine.configure_jax()
    config, environment = assessment_config(model, env, seed, overrides)
    evaluation = Evaluation(config, own_axes(config))
    words = "assess", config.model.kind, config.env.id, f"seed{config.seed}"
    folder = RunFolder(out or Path("runs") / re.sub(r"[^\w-]+", "-", "-".join(words)))
    checks.check_same_experiment(folder, config)
    with closing(saved_model.users_code(config)) as code, closing(environment.make_envs()) as envs:
        trials = Trials(trial_episodes(config, envs), bool(environment.spec.image))
        layout = replace(observation_layout(environment), goals=config.goals.enabled)
        predictor = check_contract(code, environment.spec, layout, trials, config.model.max_batch)
        assessment = _Assessment(config, environment, envs, predictor, folder, quiet, started)
        return assessment.run(trials, evaluation)


def trial_episodes(config: Config, envs: HostEnvs) -> list[Episode]:
    space = envs.spec.actions
    repeat = config.env.action_repeat
    drawn = np.random.default_rng(config.seed).uniform(-1, 1, (_TRIALS, _TRIAL_STEPS, space.size))
    actions = np.asarray(space.canonical(drawn.astype(np.float32)))  # type: ignore[arg-type]
    seeds = [episode_seed(config.seed, Stream.TRAIN, i // 2) for i in range(_TRIALS)]
    episodes = []
    for i, steps in enumerate(play_scripts(envs, list(zip(seeds, actions, strict=True)), repeat)):
        for row, step in enumerate(steps):
            check_step(envs.spec, step, seeds[i], row)
        taken = list(actions[i, : len(steps) - 1])
        goal = optional.goal(envs, i % envs.size)
        episodes.append(Episode.from_steps(i, seeds[i], steps, taken, len(taken) * repeat, goal=goal))
    return episodes


@dataclass
class _Assessment:
    config: Config
    environment: Environment
    envs: HostEnvs
    predictor: Predictor
    folder: RunFolder
    quiet: bool
    started: float  # by time.monotonic

    def __post_init__(self) -> None:
        config, environment = self.config, self.environment
        self.journal = Journal(self.folder.path / "journal")
        self.model = cast(WorldModel, OutsideModel(self.predictor, config.env.action_repeat))
        agent = assembly.make_mpc(config, environment.spec, self.model, config.agent.planner)
        self.runner = make_runner(config, environment, agent)
        self.random = make_runner(config, environment)
        self.machine: RunMachine = {**machine.describe(), "seeds_together": 1}
        self.reference_episodes = _IMAGE_REFERENCE_EPISODES if environment.spec.image else _REFERENCE_EPISODES

    def run(self, trials: Trials, evaluation: Evaluation) -> Summary:
        with as_bad_input():
            warnings = wiring_warnings(self.predictor, trials, self.config.env.action_repeat)
        for warning in warnings:  # now, since there may be no point in waiting for the scores
            progress.notice(f"Warning: {warning}", self.quiet)
        with self.folder.locked():
            with as_bad_input():
                warnings += self._open()
                context = self._context(saved_model.make_params(self.predictor, self.reference))
            try:
                calibration = calibrate(context)
                self._open_journal(context.params)
                scores = evaluation.score(context)
                self._complete_fingerprint(context.held_out)
                info = self._info(context, scores, warnings + budget_warnings(calibration))
                if calibration:
                    info["calibration"] = calibration
                summary = finish_run(self.folder, context, info, scores)
            except RunError as error:
                raise RunError(
                    f"{error}\nThe same command resumes {self.folder.path}, and keeps the "
                    f"{len(self.journal)} test episodes that have ended."
                ) from error.__cause__
            self.journal.clear()
            return summary

    def _open(self) -> list[str]:
        """Writes nothing until the folder is known to hold no results of another model. Returns warnings."""
        config, folder, predictor = self.config, self.folder, self.predictor
        checks.check_same_experiment(folder, config)
        self.journal.check(episode_seeds(config.seed, Stream.TEST, config.eval.episodes))
        stored = None
        if checkpoint := Checkpoints(folder.checkpoints).latest():
            checks.check_same_spaces(checkpoint, self.environment.spec)
            interface, stored, self.fingerprints = saved_model.restore(checkpoint)
            if not saved_model.is_unchanged(config, predictor, interface, self.fingerprints):
                raise saved_model.changed(config, folder)
        elif (folder.path / "summary.json").exists():
            raise InputError(
                f"{folder.path} holds results, but no checkpoint to match them to. Choose another --out."
            )
        self.reference, episodes = self._play_reference()  # on resuming too, since the env may have changed
        if not checkpoint:
            self.journal.clear()
            cases = make_cases(self.environment.spec, episodes, config.agent.horizon)
            self.fingerprints = [take_fingerprint(predictor, cases)]
        starts, warnings = checks.earlier_starts(folder)
        starts.append({"from_env_steps": 0, **self.machine})
        folder.write_start(checks.as_toml(config), starts)
        if not (stored and stored.equals(self.reference)):
            saved_model.save(folder, predictor, self.reference, self.fingerprints)
        objects.remember((folder.path.resolve(), self.fingerprints[0].digest))
        return warnings

    def _open_journal(self, params: Params) -> None:
        stamper = AgentStamper(self.config, self.environment, self.predictor, params)
        if changed := self.journal.open(stamper):
            progress.notice(f"The saved episodes are played again, since {changed} has changed.", self.quiet)
        elif saved := len(self.journal):
            progress.notice(f"Resuming {self.folder.path} from {saved} episodes.", self.quiet)

    def _play_reference(self) -> tuple[saved_model.Reference, list[Episode]]:
        """The same episodes for every model, so that all have their errors in the same units."""
        spec = self.environment.spec
        seeds = episode_seeds(self.config.seed, Stream.TRAIN, self.reference_episodes)
        played = self.random.driver(self.envs).play(Params({}, Moments.empty(1).scales()), seeds)
        episodes = sorted((episode for episode in played if not episode.diverged), key=lambda e: e.index)
        if not episodes:
            raise RunError("The simulation diverged in every episode of random actions.")
        starts = spread_starts(episodes, _IMAGE_REFERENCE_STEPS if spec.image else _REFERENCE_STEPS)
        reference = saved_model.Reference(
            reduce(Moments.add, episodes, Moments.empty(spec.obs_size)),
            np.stack([episode.rows.obs[row] for episode, row in starts]),
            np.stack([episode.actions[row + 1] for episode, row in starts]),
            np.stack([episode.rows.obs[row + 1] for episode, row in starts]),
        )
        return reference, episodes

    def _context(self, params: Params) -> Context:
        self.predictor.rollouts = self.predictor.diverged = 0
        return Context(
            self.config,
            self.environment,
            self.envs,
            self.model,
            params,
            self.reference.moments,
            Forecaster(self.model, self.environment.spec.image),
            self.runner,
            self.random,
            out=self.folder.path,
            quiet=self.quiet,
            started=self.started,
            journal=self.journal,
        )

    def _complete_fingerprint(self, episodes: Sequence[Episode]) -> None:
        """Adds the states that the agent reached, since random actions may never get to them."""
        config, predictor = self.config, self.predictor
        if not saved_model.is_unchanged(config, predictor, predictor.interface, self.fingerprints):
            self.journal.clear()
            raise InputError(
                f"The outputs of the model {config.model.kind!r} changed while it was assessed. `predict` "
                "must keep no state from call to call, and the weights must stay as they are."
            )
        if len(self.fingerprints) == 1 and episodes:
            cases = make_cases(self.environment.spec, episodes, config.agent.horizon)
            self.fingerprints.append(take_fingerprint(predictor, cases))
            saved_model.save(self.folder, predictor, self.reference, self.fingerprints)

    def _info(self, context: Context, scores: Scores, warnings: list[str]) -> RunInfo:
        config, interface = self.config, self.predictor.interface
        return {
            "format": FORMAT,
            "env": config.env.id,
            "seed": config.seed,
            "folder": str(self.folder.path),
            "model": config.model.kind,
            "agent": config.agent.planner,
            "env_steps": 0,
            "agent_steps": 0,
            "updates": 0,
            "diverged_episodes": 0,
            "resumed_from_env_steps": 0,
            "wall_seconds": time.monotonic() - self.started,
            "environment": self.machine,
            "channels": self.environment.channels,
            "eval_env_steps": context.env_steps,
            "warnings": warnings + assessment_warnings(context, scores, self.predictor),
            "outside": {
                "fingerprint": self.fingerprints[0].digest,
                "predicts": [
                    name for name in (interface.forecasts, *interface.signals, *interface.extras) if name
                ],
                "context": interface.context or None,
                "stochastic": interface.stochastic,
                "reference_episodes": self.reference_episodes,
            },
        }
