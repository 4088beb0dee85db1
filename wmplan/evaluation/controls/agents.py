"""The agents that serve as controls."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from wmplan.agents.constant import Constant, constants
from wmplan.agents.mpc import Mpc
from wmplan.agents.q_actor_critic import make_actor_critic
from wmplan.config.schema import Config
from wmplan.core import optional
from wmplan.core.protocols import Agent, PlanSpace
from wmplan.core.spec import Actions
from wmplan.evaluation.utility.scores import EpisodeRow, column
from wmplan.planners.policy import Policy

Play = Callable[[Agent, int], list[EpisodeRow]]  # an agent's rows on the first so many episodes
_FINALISTS = 2
_FEWEST_EPISODES = 2


def play_idle(actions: Actions, episodes: int, play: Play) -> list[EpisodeRow]:
    """Zero actions, or the best constant Discrete one. It is picked on these episodes, which favours it."""
    agents: Sequence[Constant] = constants(actions)
    if len(agents) > _FINALISTS:
        share = min(max(math.ceil(episodes / len(agents)), _FEWEST_EPISODES), episodes)
        agents = sorted(agents, key=lambda agent: _merit(play(agent, share)))[-_FINALISTS:]
    return max((play(agent, episodes) for agent in agents), key=_merit)


def _merit(rows: list[EpisodeRow]) -> list[float]:
    """In the order in which a verdict reads the figures."""
    rate = column(rows, "safe_success") or column(rows, "success") or [0]
    return [float(np.mean(rate)), float(np.mean(column(rows, "return")))]


def has_guide(config: Config, model: object) -> bool:
    """One that the run trained, or that its model brought along."""
    return config.actor.enabled or bool(optional.guide(model) and "actor" not in optional.lacks(model))


def actor_alone(config: Config, agent: Mpc) -> Mpc:
    """The run's agent without its search."""
    guide = agent.guide
    if guide is None:
        guide = trained = make_actor_critic(
            config.actor, agent.model, agent.actions, config.objective.discount
        )
        if config.model.precision != "float32":
            trained.compute_in(config.model.precision)
    planner = Policy(PlanSpace(1, agent.actions.size, 0), **config.planners.get("policy", {}))
    return replace(agent, planner=planner, guide=guide, critic=None, sample_beliefs=planner.sample)
