"""Scores one entry of a comparison, a planner with its settings, on every run."""

import time
from dataclasses import dataclass

import jax
import msgspec
import numpy as np

from wmplan.agents.mpc import Mpc
from wmplan.config.schema import Config
from wmplan.core.protocols import Agent, HostEnvs
from wmplan.core.seeds import Stream
from wmplan.envs.environment import Environment
from wmplan.evaluation.comparison import exploitation
from wmplan.evaluation.comparison.exploitation import Exploitation
from wmplan.evaluation.comparison.results import PlannerFigures, PlannerSetting
from wmplan.evaluation.context import Context, make_runner
from wmplan.evaluation.forecaster import Forecaster
from wmplan.evaluation.utility.scores import EpisodeRow, summarise
from wmplan.experiment import assembly
from wmplan.experiment.stored import StoredRun
from wmplan.rollout.controller import AgentInput, Controller


@dataclass(frozen=True)
class Entry:
    name: str
    config: Config
    agent: Agent

    @property
    def setting(self) -> PlannerSetting:
        agent = self.config.agent
        return {"planner": self.name, "budget": agent.budget, "horizon": agent.horizon}

    @property
    def model_steps(self) -> int:
        plans = self.agent.planner.rollouts if isinstance(self.agent, Mpc) else 0
        return plans * assembly.steps_per_rollout(self.config)


@dataclass(frozen=True)
class EntryResult:
    rows: list[list[EpisodeRow]]  # by run
    figures: PlannerFigures
    exploitation: Exploitation | None


class EntryScorer:
    def __init__(
        self, runs: list[StoredRun], environment: Environment, envs: HostEnvs, stream: Stream, quiet: bool
    ) -> None:
        self._runs, self._environment, self._envs = runs, environment, envs
        self._stream, self._quiet = stream, quiet
        self._forecaster = Forecaster(runs[0].model)

    def score(self, entry: Entry, audit: bool) -> EntryResult:
        """With `audit`, a sample of the chosen plans is also executed open loop."""
        config, repeat = entry.config, entry.config.env.action_repeat
        runner = make_runner(config, self._environment, entry.agent)
        label = "{planner}, budget {budget}, horizon {horizon}".format(**entry.setting)
        rows, audits = [], []
        for run in self._runs:
            context = Context(
                msgspec.structs.replace(config, seed=run.config.seed),
                self._environment,
                self._envs,
                run.model,
                run.params,
                run.moments,
                self._forecaster,
                runner,
                stream=self._stream,
                quiet=self._quiet,
            )
            suffix = f", seed {run.config.seed}" if len(self._runs) > 1 else ""
            played = context.play(runner, config.eval.episodes, label + suffix)
            rows.append(played.rows)
            if audit and entry.model_steps and entry.name != "oracle":
                audits.append(
                    exploitation.audit_plans(
                        self._forecaster, run.params, played.episodes, self._envs, repeat
                    )
                )
        figures: PlannerFigures = {
            **summarise(rows),
            "model_steps": entry.model_steps,
            "latency_ms": self._latency_ms(runner.controller),
        }
        return EntryResult(rows, figures, exploitation.summarise(audits, figures["collision"] is not None))

    def _latency_ms(self, controller: Controller) -> float:
        """The median time of one decision for one episode, after compiling."""
        params, obs = self._runs[0].params, self._envs.reset(0, 0).obs
        seen = self._envs.state(0) if controller.agent.sees_state else obs
        carry, agent_input = controller.initial(params), AgentInput(seen, np.uint32(0), np.int32(0))
        times = []
        for _ in range(16):
            started = time.perf_counter()
            jax.block_until_ready(controller.one(params, carry, agent_input))
            times.append(time.perf_counter() - started)
        return 1000 * float(np.median(times[1:]))
