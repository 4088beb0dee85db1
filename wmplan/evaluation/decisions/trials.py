"""Chooses states from the agent's episodes, and values their candidates in the model and in the env."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float

from wmplan.agents.mpc import Mpc
from wmplan.agents.objective import survival
from wmplan.core.chunks import in_chunks
from wmplan.core.episode import Episode
from wmplan.core.protocols import Outcome, Scales
from wmplan.evaluation.context import Context
from wmplan.evaluation.decisions.branches import Played, branches_for, play_candidates
from wmplan.evaluation.decisions.candidates import Search
from wmplan.evaluation.forecaster import Start

DRAWS = 4  # plays of each candidate in a noisy env
_NOISE_TESTS = 4  # at this many first states, candidates are played twice to detect noise


class Valued(NamedTuple):
    """Entry k of the last axis is for a plan's first k + 1 steps."""

    value: Float[np.ndarray, "*n c h"]  # under the planner's objective, in units of reward
    risk: Float[np.ndarray, "*n c h"]  # the chance of a collision


class Trial(NamedTuple):
    """One state's candidates, for as many steps as the time limit left."""

    episode: int  # its index
    row: int
    is_late: Bool[np.ndarray, " c"]
    imagined: Valued  # [c h]
    real: Valued  # [draws c h]


def choose_states(episodes: Sequence[Episode], count: int, room: int, latest: int) -> list[Start]:
    """One from each episode in turn, at a row up to `latest`.

    Every other state lies at a row up to `room`, from which a whole plan fits before the time limit.
    """
    rng = np.random.default_rng(0)
    states: dict[tuple[int, int], Start] = {}
    for turn in range(count):
        episode = episodes[turn % len(episodes)]
        last = min(episode.length - 1, latest, latest if turn % 2 else max(room, 0))
        row = int(rng.integers(last + 1))
        states[episode.index, row] = episode, row
    return list(states.values())


class Programs:
    """What trials compile for one agent. They take any weights. `count` is of a state's candidates."""

    def __init__(self, agent: Mpc, horizon: int, count: int) -> None:
        def by_horizon(scales: Scales, outcomes: Outcome) -> tuple[Array, Array]:
            gains = agent.objective.discounted_gains(scales, outcomes)
            return scales.reward * gains.cumsum(), jax.lax.cummax(survival(outcomes) * outcomes.cost)

        self.count = count
        self.search = Search(agent, horizon, count)
        self.by_horizon = jax.jit(jax.vmap(by_horizon, (None, 0)))


def play_trials(context: Context, programs: Programs, states: Sequence[Start]) -> Iterator[Trial | None]:
    """Yields once for each state, with None where it could not be played."""
    by_horizon = partial(programs.by_horizon, context.params.scales)

    def valued(outcomes: Outcome, horizon: int) -> Valued:
        return Valued._make(x[:, :horizon] for x in in_chunks(by_horizon, outcomes, size=programs.count))

    branch = branches_for(context, states, programs.count)
    is_noisy = False
    for turn, (episode, row) in enumerate(states):
        candidates = programs.search.candidates(context.params, episode, row)
        draws: list[Played] = []
        while candidates and len(draws) < (DRAWS if is_noisy else 1 + (turn < _NOISE_TESTS)):
            if not (played := play_candidates(context, branch, (episode, row), candidates.plans, len(draws))):
                break
            draws.append(played)
            is_noisy |= not all(map(np.array_equal, played.outcomes, draws[0].outcomes))
        if not (candidates and draws):
            yield None
            continue
        plans = candidates.plans
        horizon = min(played.horizon for played in draws)
        predicted = context.forecaster.outcomes(context.params, [(episode, row)] * len(plans), plans)
        imagined = Outcome._make(np.broadcast_to(x.T, plans.shape[1::-1]).T for x in predicted)
        real = [valued(played.outcomes, horizon) for played in draws[: DRAWS if is_noisy else 1]]
        stacked = Valued._make(map(np.stack, zip(*real, strict=True)))
        yield Trial(episode.index, row, candidates.is_late, valued(imagined, horizon), stacked)
