"""The real env and the model's dream of it, side by side, for the roles to play in."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from wmplan import metrics
from wmplan.agents.random import Random
from wmplan.core.episode import Episode
from wmplan.core.protocols import Agent, HostEnvs, Params, WorldModel
from wmplan.core.seeds import Stream, episode_seed
from wmplan.data.moments import Moments
from wmplan.evaluation.roles.learners import Clone, PolicyWeights
from wmplan.evaluation.utility import scores as utility
from wmplan.rollout.controller import Controller
from wmplan.rollout.host import HostDriver
from wmplan.rollout.imagined import ImaginedVectorEnv, SuccessClassifier

_FIRST_DEMONSTRATION = 500_000  # in the validation stream, past the episodes that choose policies


class RoleEnvs:
    def __init__(
        self,
        envs: HostEnvs,
        repeat: int,
        model: WorldModel,
        params: Params,
        moments: Moments,
        planner: Agent,
        seed: int,
        updates: int,
    ) -> None:
        self.envs, self.spec, self.repeat, self.seed, self.updates = envs, envs.spec, repeat, seed, updates
        self.model, self.params, self.moments = model, params, moments
        self.planner, self.clone = Controller(planner), Clone.of(self.spec, updates)
        self._cloned = Controller(self.clone, batched=True)
        self.wanderer = Controller(Random(self.spec.actions, 0.6), batched=True)
        self._limit = self._time_limit()
        self.judged_by(None)

    def _time_limit(self) -> int:
        """In agent steps. An env may cut episodes without declaring it, and longer dreams would earn more."""
        for agent in self.wanderer, self.planner:
            played = self.play(agent, self.seeds(Stream.VALIDATION, 4))
            if cut := [episode.length for episode in played if episode.rows.truncated[-1]]:
                return max(cut)
        return -(-self.spec.max_steps // self.repeat)

    def judged_by(self, judge: SuccessClassifier | None) -> None:
        self.judge, self._dream = (
            judge,
            ImaginedVectorEnv(self.envs, self.model, self.params, self._limit, judge),
        )

    def seeds(self, stream: Stream, count: int, start: int = 0) -> list[int]:
        return [episode_seed(self.seed, stream, start + i) for i in range(count)]

    def play(
        self, who: Controller | PolicyWeights, seeds: Sequence[int], dreamt: bool = False
    ) -> Iterator[Episode]:
        controller, params = (
            (self._cloned, Params(who, self.params.scales))
            if isinstance(who, PolicyWeights)
            else (who, self.params)
        )
        driver = (
            HostDriver(self._dream, controller) if dreamt else HostDriver(self.envs, controller, self.repeat)
        )
        return driver.play(params, seeds)

    def record(self, episodes: Iterator[Episode], keep: int = 0) -> utility.Rollouts:
        return utility.record(episodes, (), self.moments, keep=keep)

    def demonstrations(self, count: int, dreamt: bool) -> list[Episode]:
        """The planner's, from the same starts in either world."""
        seeds = self.seeds(Stream.VALIDATION, count, _FIRST_DEMONSTRATION)
        return sorted(self.play(self.planner, seeds, dreamt), key=lambda episode: episode.index)

    def learn(self, episodes: Sequence[Episode]) -> PolicyWeights:
        return self.clone.learn(self.params.scales, episodes, self.seed)


def headline(rows: Sequence[utility.Row]) -> str:
    """The figure that policies are compared by."""
    return "return" if rows[0]["success"] is None else "success"


def figures(rows: Sequence[utility.Row]) -> dict[str, Any]:
    summary = utility.summarise([rows])
    return {name: summary[name] for name in ("episodes", *utility.FIGURES)}


def difference(first: Sequence[utility.Row], second: Sequence[utility.Row]) -> dict[str, Any]:
    """In the headline figure, on the same episodes."""
    name = headline(first)
    a, b = (np.array(utility.column(rows, name)) for rows in (first, second))
    return metrics.mean_interval(a - b) if name == "return" else metrics.paired_rate_interval(a, b)
