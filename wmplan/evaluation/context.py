"""Everything that an axis may use to score a model."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from wmplan.agents.random import HOLD, Random
from wmplan.config.schema import Config
from wmplan.core import progress
from wmplan.core.episode import Episode
from wmplan.core.protocols import Agent, HostEnvs, Params, WorldModel
from wmplan.core.seeds import Stream, episode_seeds
from wmplan.data.moments import Moments
from wmplan.envs.environment import Environment
from wmplan.evaluation.forecaster import Forecaster
from wmplan.evaluation.utility.scores import KEPT_EPISODES, KEPT_IMAGE_EPISODES, Rollouts, record
from wmplan.rollout.runner import Runner


def make_runner(config: Config, environment: Environment, agent: Agent | None = None) -> Runner:
    """Without an `agent`, it takes random actions."""
    agent = agent or Random(environment.spec.actions, HOLD)
    return Runner(environment, agent, config.env.action_repeat, config.agent.budget)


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

    def __post_init__(self) -> None:
        self.episodes = self.episodes or self.config.eval.episodes
        self.env_steps = 0  # taken by `play`
        self._kept = KEPT_IMAGE_EPISODES if self.environment.spec.image else KEPT_EPISODES

    def play(self, runner: Runner, count: int, label: str = "") -> Rollouts:
        """The stream's first `count` episodes, which start alike for every agent. `label` shows progress."""
        seeds = episode_seeds(self.config.seed, self.stream, count)
        played = runner.driver(self.envs).play(self.params, seeds) if self.envs else ()
        with progress.bar(label, count, self.quiet or not label) as advance:
            rollouts = record(
                played, self.environment.spec.collision_kinds, self.moments, advance, self._kept
            )
        self.env_steps += sum(row["env_steps"] for row in rollouts.rows)
        return rollouts

    @cached_property
    def rollouts(self) -> Rollouts:
        """The agent's episodes: a row of outcomes for each, and the first 200 whole."""
        return self.play(self.runner, self.episodes, "Evaluating")

    @cached_property
    def random_rollouts(self) -> Rollouts:
        """Episodes of random actions, from the same starts."""
        runner = self.random_runner or make_runner(self.config, self.environment)
        return self.play(runner, min(self.episodes, self._kept))

    @cached_property
    def held_out(self) -> list[Episode]:
        """The episodes to score forecasts on: the dataset's if there is one, and the agent's otherwise."""
        if data := self.environment.data:
            return data.test if self.stream == Stream.TEST else data.validation
        return self.rollouts.episodes
