"""Plays one entry of a comparison on every run, and measures it."""

import time
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from wmplan.agents.mpc import Mpc
from wmplan.core.protocols import Agent, HostEnvs
from wmplan.core.seeds import Stream
from wmplan.evaluation import exploitation, utility
from wmplan.evaluation.forecaster import Forecaster
from wmplan.experiment import assembly, progress
from wmplan.experiment.config import Config
from wmplan.experiment.scoring import Scorer
from wmplan.experiment.stored import StoredRun
from wmplan.experiment.worlds import World
from wmplan.rollout.decider import Decider, Situation


@dataclass(frozen=True)
class Entry:
    name: str
    config: Config
    agent: Agent

    @property
    def setting(self) -> dict[str, Any]:
        agent = self.config.agent
        return {"planner": self.name, "budget": agent.budget, "horizon": agent.horizon}

    @property
    def model_steps(self) -> int:
        plans = self.agent.planner.rollouts if isinstance(self.agent, Mpc) else 0
        return plans * assembly.steps_per_rollout(self.config)


@dataclass(frozen=True)
class Result:
    rows: list[list[utility.Row]]  # by run
    figures: dict[str, Any]
    exploitation: dict[str, Any] | None


class Arena:
    def __init__(
        self, runs: list[StoredRun], world: World, lanes: HostEnvs, stream: Stream, quiet: bool
    ) -> None:
        self._runs, self._world, self._lanes, self._stream, self._quiet = runs, world, lanes, stream, quiet
        self._forecaster = Forecaster(runs[0].model)

    def play(self, entry: Entry, audit: bool) -> Result:
        """With `audit`, a sample of the chosen plans is also played open loop."""
        episodes, repeat = entry.config.eval.episodes, entry.config.env.action_repeat
        scorer = Scorer(entry.config, self._world, self._lanes, entry.agent)
        label = "{planner}, budget {budget}, horizon {horizon}".format(**entry.setting)
        rows, audits = [], []
        with progress.bar(label, episodes * len(self._runs), self._quiet) as advance:
            for run in self._runs:
                params = run.params
                played = scorer.play(params, run.moments, run.config.seed, self._stream, episodes, advance)
                rows.append(played.rows)
                if audit and entry.model_steps and entry.name != "oracle":
                    audits.append(
                        exploitation.audit_plans(
                            self._forecaster, params, played.episodes, self._lanes, repeat
                        )
                    )
        costs = {"model_steps": entry.model_steps, "latency_ms": self._latency_ms(scorer.decider)}
        figures = utility.summarise(rows) | costs
        return Result(rows, figures, exploitation.summarise(audits, figures["collision"] is not None))

    def _latency_ms(self, decider: Decider) -> float:
        """The median time of one decision for one episode, after compiling."""
        params, obs = self._runs[0].params, self._lanes.reset(0, 0).obs
        seen = self._lanes.state(0) if decider.agent.sees_state else obs
        carry, situation, times = decider.initial(params), Situation(seen, np.uint32(0), np.int32(0)), []
        for _ in range(16):
            started = time.perf_counter()
            jax.block_until_ready(decider.one(params, carry, situation))
            times.append(time.perf_counter() - started)
        return 1000 * float(np.median(times[1:]))
