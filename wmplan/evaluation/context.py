"""Everything that an axis may use to score a model."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import InitVar, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np

from wmplan.agents.constant import Constant
from wmplan.agents.mpc import Mpc
from wmplan.agents.random import HOLD, Random
from wmplan.config.schema import Config
from wmplan.core import optional, progress
from wmplan.core.episode import Episode
from wmplan.core.protocols import Agent, Driver, HostEnvs, Params, WorldModel
from wmplan.core.seeds import Stream, episode_seeds
from wmplan.data.moments import Moments
from wmplan.envs.environment import Environment
from wmplan.evaluation.comparison.signals import with_signals_of
from wmplan.evaluation.controls.agents import actor_alone, has_guide, play_idle
from wmplan.evaluation.forecaster import Forecaster
from wmplan.evaluation.utility.cost import episodes_needed
from wmplan.evaluation.utility.scores import (
    KEPT_EPISODES,
    KEPT_IMAGE_EPISODES,
    EpisodeRow,
    Rollouts,
    are_identical,
    column,
    record,
)
from wmplan.planners.policy import Policy
from wmplan.rollout.runner import Runner

MIN_EPISODES = 10  # the fewest that a verdict needs
_UNCONSTRAINED_EPISODES = 50


def make_runner(config: Config, environment: Environment, agent: Agent | None = None) -> Runner:
    """Without an `agent`, it takes random actions."""
    agent = agent or Random(environment.spec.actions, HOLD)
    return Runner(environment, agent, config.env.action_repeat, config.agent.budget)


class SavedEpisodes(Protocol):
    def play(self, driver: Driver, params: Params, episode_seeds: Iterable[int]) -> Iterator[Episode]:
        """As `driver.play`, but an episode that an earlier attempt played is read back."""


@dataclass
class Context:
    """A frozen model and its agent. Episodes are played when an axis first asks, and then shared by all."""

    config: Config
    environment: Environment
    envs: HostEnvs | None  # None for a run with a dataset alone
    model: WorldModel
    params: Params
    moments: Moments  # statistics of the training data
    forecaster: Forecaster
    runner: Runner  # of the run's own agent
    random_runner: Runner | None = None  # one that is already compiled
    stream: Stream = Stream.TEST
    episodes: int = 0  # 0 means eval.episodes
    out: Path | None = None  # the folder for an axis's own files
    quiet: bool = True
    started: float | None = None  # by time.monotonic, when the run that is being scored began
    journal: InitVar[SavedEpisodes | None] = None  # saves the episodes of `rollouts`; copies drop it

    def __post_init__(self, journal: SavedEpisodes | None) -> None:
        self._journal = journal
        self.episodes = self.episodes or self.config.eval.episodes
        self.env_steps = 0  # taken by `play`
        self._kept = KEPT_IMAGE_EPISODES if self.environment.spec.image else KEPT_EPISODES

    @property
    def can_plan(self) -> bool:
        """False for a model that was trained elsewhere and has no reward."""
        return "reward" not in optional.lacks(self.model)

    @property
    def has_task(self) -> bool:
        """False without an env, and in a scene that has no goal."""
        task_env = self.environment.task_env
        return self.environment.has_env and not (task_env and not task_env.task.has_goal)

    def play(
        self,
        runner: Runner,
        count: int,
        label: str = "",
        journal: SavedEpisodes | None = None,
        first: int = 0,
    ) -> Rollouts:
        """The stream's episodes from `first` up to `count`, which start alike for every agent.

        With a `label`, progress is shown.
        """
        seeds = episode_seeds(self.config.seed, self.stream, count)[first:]
        played: Iterable[Episode] = ()
        if self.envs:
            is_blind = isinstance(runner.agent, Random | Constant) or runner.agent.sees_state
            driver = runner.driver(self.envs, drawn=self._kept if is_blind else math.inf)
            played = (
                driver.play(self.params, seeds)
                if journal is None
                else journal.play(driver, self.params, seeds)
            )
            played = (replace(episode, index=first + episode.index) for episode in played)
        with progress.bar(label, len(seeds), self.quiet or not label) as advance:
            kinds = self.environment.spec.collision_kinds
            rollouts = record(played, kinds, self.moments, advance, self._kept, self.environment)
        self.env_steps += sum(row["env_steps"] for row in rollouts.rows)
        return rollouts

    @cached_property
    def rollouts(self) -> Rollouts:
        """The agent's episodes: a row of outcomes for each, and the first 200 whole.

        Under a cost budget, a test goes on past `episodes` where that could show the budget to be kept.
        """
        if not self.can_plan:
            return Rollouts([], [])
        played = self.play(self.runner, self.episodes, "Evaluating", self._journal)
        while (needed := self._episodes_needed(played.rows)) > len(played.rows):
            more = self.play(self.runner, needed, "Evaluating cost", self._journal, len(played.rows))
            rows = played.rows + more.rows
            played = Rollouts(with_signals_of(rows, [more.rows]), played.episodes + more.episodes)
        return played

    def _episodes_needed(self, rows: list[EpisodeRow]) -> int:
        budget, costs = self.config.objective.budget, column(rows, "cost")
        if budget is None or self.stream != Stream.TEST or len(costs) < MIN_EPISODES or are_identical([rows]):
            return len(rows)
        return episodes_needed(costs, budget)

    @cached_property
    def random_rollouts(self) -> Rollouts:
        """Episodes of random actions, from the same starts."""
        runner = self.random_runner or make_runner(self.config, self.environment)
        return self.play(runner, self.episodes if self.has_task else min(self.episodes, self._kept))

    @cached_property
    def control_rows(self) -> dict[str, list[EpisodeRow]]:
        """What random actions, doing nothing and any actor alone get, from the agent's starts."""
        if not self.has_task:
            return {}

        def play(agent: Agent, count: int) -> list[EpisodeRow]:
            return self.play(make_runner(self.config, self.environment, agent), count, "Controls").rows

        played = {
            "random": self.random_rollouts.rows,
            "idle": play_idle(self.environment.spec.actions, self.episodes, play),
        }
        agent = self.runner.agent
        if has_guide(self.config, self.model) and isinstance(agent, Mpc):
            is_alone = isinstance(agent.planner, Policy)
            played["actor"] = (
                self.rollouts.rows[: self.episodes]
                if is_alone
                else play(actor_alone(self.config, agent), self.episodes)
            )
        return {name: with_signals_of(rows, played.values()) for name, rows in played.items()}

    @cached_property
    def unconstrained_rollouts(self) -> Rollouts:
        """The agent's first episodes again, planned with a model that predicts no collision."""
        scales = self.params.scales._replace(has_cost=np.float32(0), clearance=np.float32(0))
        changed = replace(self, params=self.params._replace(scales=scales))
        played = changed.play(self.runner, min(self.episodes, _UNCONSTRAINED_EPISODES))
        self.env_steps += changed.env_steps
        return played

    @cached_property
    def held_out(self) -> list[Episode]:
        """The episodes to score forecasts on: the dataset's, or else the agent's, or else random ones."""
        if data := self.environment.data:
            return data.test if self.stream == Stream.TEST else data.validation
        return (self.rollouts if self.can_plan else self.random_rollouts).episodes
