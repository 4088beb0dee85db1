"""The real env and the imagined one, behind one interface that runs a policy in either."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from wmplan import metrics
from wmplan.agents.random import HOLD, Random
from wmplan.core.episode import Episode
from wmplan.core.protocols import Params
from wmplan.core.seeds import Stream, episode_seed
from wmplan.evaluation.context import Context
from wmplan.evaluation.roles.learners import ClonedPolicy, PolicyWeights
from wmplan.evaluation.roles.results import Headline, PolicyFigures
from wmplan.evaluation.utility.scores import EpisodeRow, Rollouts, column, record, summarise
from wmplan.metrics.intervals import Interval
from wmplan.rollout.controller import Controller
from wmplan.rollout.host import HostDriver
from wmplan.rollout.imagined import ImaginedVectorEnv, SuccessClassifier
from wmplan.rollout.outside_policy import OutsidePolicy

_FIRST_DEMONSTRATION = 500_000  # an index in the validation stream, past the episodes that select policies

Policy = Controller | PolicyWeights | OutsidePolicy


class RoleEnvs:
    def __init__(self, context: Context, updates: int) -> None:
        assert context.envs
        self.context = context
        self.real = context.envs
        self.spec = context.envs.spec
        self.model = context.model
        self.params = context.params
        self.repeat = context.config.env.action_repeat
        self.seed = context.config.seed
        self.updates = updates
        self.planner = Controller(context.runner.agent)
        self.random = Controller(Random(self.spec.actions, HOLD), batched=True)
        self._policy = ClonedPolicy.of(self.spec, updates)
        self._cloned = Controller(self._policy, batched=True)
        self._limit = self._time_limit()
        self.use_classifier(self._task_rule())

    def _task_rule(self) -> SuccessClassifier | None:
        """It applies only if the state can be recovered from an observation."""
        env: Any = self.context.environment.task_env  # `reached` and `state` are optional parts of a task
        if not (env and env.task.has_goal and env.is_invertible) or self.spec.image:
            return None
        return SuccessClassifier("the task's rule", lambda obs: env.task.reached(env.task.state(obs)), True)

    def _time_limit(self) -> int:
        """In agent steps.

        An env may truncate episodes at a limit that it does not declare. Imagined episodes need the same
        limit, or they would collect more reward.
        """
        for controller in [self.random, *[self.planner] * self.context.can_plan]:
            played = self.play(controller, self.seeds(Stream.VALIDATION, 4))
            if truncated := [episode.length for episode in played if episode.rows.truncated[-1]]:
                return max(truncated)
        return -(-self.spec.max_steps // self.repeat)

    def use_classifier(self, classifier: SuccessClassifier | None) -> None:
        """Sets what decides success in the imagined env."""
        self.classifier = classifier
        self._imagined = ImaginedVectorEnv(self.real, self.model, self.params, self._limit, classifier)

    def seeds(self, stream: Stream, count: int, start: int = 0) -> list[int]:
        return [episode_seed(self.seed, stream, start + i) for i in range(count)]

    def play(self, policy: Policy, seeds: Sequence[int], imagined: bool = False) -> Iterator[Episode]:
        params = self.params
        envs, repeat = (self._imagined, 1) if imagined else (self.real, self.repeat)
        if isinstance(policy, OutsidePolicy):
            # The model knows only agent steps, so the policy's actions are held for as long in both envs.
            return policy.play(envs, seeds, repeat, asks=self.repeat)
        if isinstance(policy, PolicyWeights):
            policy, params = self._cloned, Params(policy, params.scales)
        return HostDriver(envs, policy, repeat).play(params, seeds)

    def record(self, episodes: Iterator[Episode], keep: int = 0) -> Rollouts:
        return record(episodes, (), self.context.moments, keep=keep, environment=self.context.environment)

    def test(self, policy: Controller | PolicyWeights, episodes: int) -> list[EpisodeRow]:
        """The outcomes of the first test episodes in the real env."""
        return self.record(self.play(policy, self.seeds(Stream.TEST, episodes))).rows

    def demonstrations(self, count: int, imagined: bool) -> list[Episode]:
        """The planner's trajectories. Real and imagined ones have the same starts."""
        seeds = self.seeds(Stream.VALIDATION, count, _FIRST_DEMONSTRATION)
        return sorted(self.play(self.planner, seeds, imagined), key=lambda episode: episode.index)

    def clone(self, trajectories: Sequence[Episode]) -> PolicyWeights:
        return self._policy.fit(self.params.scales, trajectories, self.seed)


def headline(rows: Sequence[EpisodeRow]) -> Headline:
    return "return" if rows[0]["success"] is None else "success"


def policy_figures(rows: Sequence[EpisodeRow]) -> PolicyFigures:
    summary = summarise([rows])
    return {
        "episodes": summary["episodes"],
        "success": summary["success"],
        "collision": summary["collision"],
        "safe_success": summary["safe_success"],
        "return": summary["return"],
    }


def difference(first: Sequence[EpisodeRow], second: Sequence[EpisodeRow]) -> Interval:
    """The paired difference in the headline figure, for two policies on the same starts."""
    name = headline(first)
    a, b = (np.array(column(rows, name)) for rows in (first, second))
    return metrics.mean_interval(a - b) if name == "return" else metrics.paired_rate_interval(a, b)
