"""Scores one row of a comparison: a planner on the runs of one model, or a policy from elsewhere."""

import copy
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import msgspec
import numpy as np

from wmplan.agents.mpc import Mpc
from wmplan.config.schema import Config
from wmplan.core import progress
from wmplan.core.protocols import HostEnvs, Params
from wmplan.core.seeds import Stream, episode_seeds
from wmplan.envs.environment import Environment
from wmplan.evaluation.comparison import exploitation
from wmplan.evaluation.comparison.exploitation import Audit
from wmplan.evaluation.comparison.results import PlannerFigures, PlannerSetting
from wmplan.evaluation.comparison.signals import with_signals_of
from wmplan.evaluation.context import Context, make_runner
from wmplan.evaluation.cost_budget import calibrate
from wmplan.evaluation.forecaster import Forecaster
from wmplan.evaluation.utility.scores import EpisodeRow, record, summarise
from wmplan.experiment import assembly
from wmplan.experiment.stored import StoredRun
from wmplan.rollout.controller import AgentInput, Controller
from wmplan.rollout.outside_policy import OutsidePolicy
from wmplan.rollout.runner import Runner
from wmplan.runs.summary import Calibration

_TIMED_DECISIONS = 16


@dataclass(frozen=True)
class Entry:
    """A planner or a reference row, with its settings."""

    name: str
    config: Config

    @property
    def setting(self) -> PlannerSetting:
        agent = self.config.agent
        return {"planner": self.name, "budget": agent.budget, "horizon": agent.horizon}

    @property
    def key(self) -> str:
        """Tells apart the entries of one model."""
        return f"{self.setting}, {self.config.objective.budget}"


@dataclass(frozen=True)
class EntryResult:
    rows: list[list[EpisodeRow]]  # by run
    model_steps: int
    latency_ms: float
    audits: list[list[Audit]] = field(default_factory=list)  # by run
    contexts: list[Context] = field(default_factory=list)  # by run; they hold the episodes
    calibrations: list[Calibration] = field(default_factory=list)  # by run, under a cost budget

    @property
    def figures(self) -> PlannerFigures:
        return {**summarise(self.rows), "model_steps": self.model_steps, "latency_ms": self.latency_ms}


class Played(NamedTuple):
    """The results of a comparison's rows by name, and those of its sweeps' points in order."""

    table: dict[str, EntryResult]
    sweep: list[EntryResult]
    cost_sweep: list[EntryResult]

    def with_shared_signals(self) -> "Played":
        results = [*self.table.values(), *self.sweep, *self.cost_sweep]
        everything = [rows for result in results for rows in result.rows]

        def completed(result: EntryResult) -> EntryResult:
            return replace(result, rows=[with_signals_of(rows, everything) for rows in result.rows])

        table = {name: completed(result) for name, result in self.table.items()}
        return Played(table, list(map(completed, self.sweep)), list(map(completed, self.cost_sweep)))


class EntryScorer:
    """For the seeds of one model. Each run plays the episodes of the seed in its config."""

    def __init__(
        self, runs: Sequence[StoredRun], environment: Environment, envs: HostEnvs, stream: Stream, quiet: bool
    ) -> None:
        self.runs, self.environment, self.envs = runs, environment, envs
        self._stream, self._quiet = stream, quiet
        # Seeds share compiled programs, since their weights are an argument.
        self._model, self._forecaster = runs[0].model, Forecaster(runs[0].model, environment.spec.image)
        self._runners: dict[str, Runner] = {}  # only the last entry's, since programs take memory
        self._latencies: dict[str, float] = {}

    def with_runs(self, runs: Sequence[StoredRun]) -> "EntryScorer":
        """For other weights of the same model. It shares this one's envs and compiled programs."""
        other = copy.copy(self)
        other.runs = runs
        return other

    def contexts(self, entry: Entry) -> list[Context]:
        """One for each run, with this entry as its agent."""
        config, environment = entry.config, self.environment
        if entry.key not in self._runners:
            agent = assembly.make_agent(config, environment, self._model, entry.name)
            self._runners.clear()
            self._runners[entry.key] = make_runner(config, environment, agent)
        return [
            Context(
                msgspec.structs.replace(config, seed=run.config.seed),
                environment,
                self.envs,
                self._model,
                run.params,
                run.moments,
                self._forecaster,
                self._runners[entry.key],
                stream=self._stream,
                quiet=self._quiet,
            )
            for run in self.runs
        ]

    def score(self, entry: Entry, audit: bool, prefix: str = "") -> EntryResult:
        """With `audit`, a sample of the chosen plans is also executed open loop."""
        config, contexts, audits = entry.config, self.contexts(entry), []
        runner = contexts[0].runner
        plans = runner.agent.planner.rollouts if isinstance(runner.agent, Mpc) else 0
        label = prefix + "{planner}, budget {budget}, horizon {horizon}".format(**entry.setting)
        calibrations = [calibration for context in contexts if (calibration := calibrate(context))]
        for context in contexts:
            context.rollouts = context.play(runner, context.episodes, self._label(label, context.config))
            if audit and plans and entry.name != "oracle":
                played = self._forecaster, context.params, context.rollouts.episodes
                audits.append(exploitation.audit_plans(*played, self.envs, config.env.action_repeat))
        rows = [context.rollouts.rows for context in contexts]
        steps = plans * assembly.steps_per_rollout(config)
        if entry.key not in self._latencies:  # the weights do not change it
            self._latencies[entry.key] = self._latency_ms(runner.controller, contexts[0].params)
        return EntryResult(rows, steps, self._latencies[entry.key], audits, contexts, calibrations)

    def score_policy(self, policy: OutsidePolicy) -> EntryResult:
        """It acts at every env step, as it would without wmplan. Its steps are counted in agent steps."""
        rows, kinds = [], self.environment.spec.collision_kinds
        for run in self.runs:
            config = run.config
            seeds = episode_seeds(config.seed, self._stream, config.eval.episodes)
            with progress.bar(self._label(policy.name, config), len(seeds), self._quiet) as advance:
                episodes = policy.play(self.envs, seeds)
                played = record(episodes, kinds, run.moments, advance, keep=0, environment=self.environment)
            rows.append([_in_agent_steps(row, config.env.action_repeat) for row in played.rows])
        counts, obs = (policy.calls, policy.clipped), self.envs.reset(0, 0).obs
        latency = _median_ms(lambda: policy.act(obs))
        policy.calls, policy.clipped = counts
        return EntryResult(rows, 0, latency)

    def _label(self, text: str, config: Config) -> str:
        return text + f", seed {config.seed}" * (len(self.runs) > 1)

    def _latency_ms(self, controller: Controller, params: Params) -> float:
        obs = self.envs.reset(0, 0).obs
        seen = self.envs.state(0) if controller.agent.sees_state else obs
        carry, agent_input = controller.initial(params), AgentInput(seen, np.uint32(0), np.int32(0))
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
