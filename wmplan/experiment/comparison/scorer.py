"""Scores one row of a comparison: a planner on the runs of one model, or a policy from elsewhere."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import jax
import msgspec
import numpy as np

from wmplan.agents.mpc import Mpc
from wmplan.config.schema import Config
from wmplan.core import optional, progress
from wmplan.core.protocols import HostEnvs, Params
from wmplan.core.seeds import Stream, episode_seeds
from wmplan.evaluation.comparison import exploitation
from wmplan.evaluation.comparison.exploitation import Audit
from wmplan.evaluation.comparison.results import PlannerFigures
from wmplan.evaluation.context import Context, make_runner
from wmplan.evaluation.cost_budget import calibrate
from wmplan.evaluation.forecaster import Forecaster
from wmplan.evaluation.utility.scores import EpisodeRow, record, summarise
from wmplan.experiment import assembly
from wmplan.experiment.comparison.contenders import Contender
from wmplan.experiment.comparison.plan import Row
from wmplan.experiment.stored import StoredRun
from wmplan.rollout.controller import AgentInput, Controller
from wmplan.rollout.outside_policy import OutsidePolicy
from wmplan.rollout.runner import Runner
from wmplan.runs.summary import Calibration

_TIMED_DECISIONS = 16


@dataclass(frozen=True)
class RowResult:
    rows: list[list[EpisodeRow]]  # by run
    model_steps: int
    latency_ms: float
    audits: list[list[Audit]] = field(default_factory=list)  # by run
    calibrations: list[Calibration] = field(default_factory=list)  # by run, under a cost budget

    @property
    def figures(self) -> PlannerFigures:
        return {**summarise(self.rows), "model_steps": self.model_steps, "latency_ms": self.latency_ms}


class Scorer:
    """For the seeds and checkpoints of one model. They share its envs and its compiled programs."""

    def __init__(self, model: Contender, envs: HostEnvs, stream: Stream, quiet: bool) -> None:
        self.envs = envs
        self._has_seeds = len(model.runs) > 1
        self._environment = model.environment
        self._model = model.runs[0].model
        self._forecaster = Forecaster(self._model, model.environment.spec.image)
        self._stream = stream
        self._quiet = quiet
        self._runners: dict[str, Runner] = {}  # only the last agent's, since programs take memory
        self._latencies: dict[str, float] = {}

    def contexts(self, row: Row) -> list[Context]:
        """One for each run, which plays the episodes of the seed in its config."""
        if row.agent_key not in self._runners:
            agent = assembly.make_agent(row.config, self._environment, self._model, row.planner)
            self._runners = {row.agent_key: make_runner(row.config, self._environment, agent)}
        return [
            Context(
                msgspec.structs.replace(row.config, seed=run.config.seed),
                self._environment,
                self.envs,
                self._model,
                run.params,
                run.moments,
                self._forecaster,
                self._runners[row.agent_key],
                stream=self._stream,
                quiet=self._quiet,
            )
            for run in row.model.runs
        ]

    def score(self, row: Row, contexts: list[Context], audit: bool, prefix: str) -> RowResult:
        """With `audit`, a sample of the chosen plans is also executed open loop."""
        runner = contexts[0].runner
        plans = runner.agent.planner.rollouts if isinstance(runner.agent, Mpc) else 0
        label = prefix + "{planner}, budget {budget}, horizon {horizon}".format(**row.setting)
        calibrations = [calibration for context in contexts if (calibration := calibrate(context))]
        audits = []
        for context in contexts:
            context.rollouts = context.play(runner, context.episodes, self._label(label, context.config))
            # Imagined and real progress towards a goal have different units.
            if audit and plans and row.planner != "oracle" and not row.config.goals.enabled:
                played = self._forecaster, context.params, context.rollouts.episodes
                audits.append(exploitation.audit_plans(*played, self.envs, row.config.env.action_repeat))
        if row.agent_key not in self._latencies:  # the weights do not change it
            self._latencies[row.agent_key] = self._latency_ms(runner.controller, contexts[0].params)
        rows = [context.rollouts.rows for context in contexts]
        steps = plans * assembly.steps_per_rollout(row.config)
        return RowResult(rows, steps, self._latencies[row.agent_key], audits, calibrations)

    def score_policy(self, policy: OutsidePolicy, runs: list[StoredRun]) -> RowResult:
        """It acts at every env step, as it would without wmplan. Its steps are counted in agent steps."""
        kinds = self._environment.spec.collision_kinds
        rows = []
        for run in runs:
            config = run.config
            seeds = episode_seeds(config.seed, self._stream, config.eval.episodes)
            with progress.bar(self._label(policy.name, config), len(seeds), self._quiet) as advance:
                episodes = policy.play(self.envs, seeds)
                played = record(episodes, kinds, run.moments, advance, keep=0, environment=self._environment)
            rows.append([_in_agent_steps(row, config.env.action_repeat) for row in played.rows])
        counts = policy.calls, policy.clipped  # the timed calls must not count in its warnings
        obs = self.envs.reset(0, 0).obs
        latency = _median_ms(lambda: policy.act(obs))
        policy.calls, policy.clipped = counts
        return RowResult(rows, 0, latency)

    def _label(self, text: str, config: Config) -> str:
        return f"{text}, seed {config.seed}" if self._has_seeds else text

    def _latency_ms(self, controller: Controller, params: Params) -> float:
        obs = self.envs.reset(0, 0).obs
        seen = self.envs.state(0) if controller.agent.sees_state else obs
        carry = controller.initial(params)
        goal = optional.goal(self.envs, 0)
        agent_input = AgentInput(seen, np.uint32(0), np.int32(0), goal.obs if goal else None)
        return _median_ms(lambda: jax.block_until_ready(controller.one(params, carry, agent_input)))


def _median_ms(decide: Callable[[], object]) -> float:
    """Of one decision for one episode. The first is left out, since it may compile."""
    times = []
    for _ in range(_TIMED_DECISIONS):
        started = time.perf_counter()
        decide()
        times.append(time.perf_counter() - started)
    return 1000 * float(np.median(times[1:]))


def _in_agent_steps(row: EpisodeRow, repeat: int) -> EpisodeRow:
    arrival = row["steps_to_success"]
    return {
        **row,
        "agent_steps": math.ceil(row["agent_steps"] / repeat),
        "steps_to_success": None if arrival is None else math.ceil(arrival / repeat),
    }
