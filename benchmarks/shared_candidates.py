"""Decision quality with the same states and candidates for every model, for predicts_utility.py."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from wmplan.core.chunks import in_chunks
from wmplan.core.protocols import Outcome
from wmplan.evaluation.context import Context
from wmplan.evaluation.decisions.axis import Decisions
from wmplan.evaluation.decisions.branches import branches_for, play_candidates
from wmplan.evaluation.decisions.scores import decision_scores
from wmplan.evaluation.decisions.trials import Programs, Trial, Valued, choose_states
from wmplan.evaluation.forecaster import Start

AXIS = Decisions()


class Choice(NamedTuple):
    start: Start
    plans: np.ndarray  # [c h a]
    is_late: np.ndarray  # [c]
    real: Outcome  # [c h]
    horizon: int  # the steps that the time limit left


def choices_of(context: Context) -> Iterator[Choice]:
    """The candidates of this context's planner, played once in its env, which must have no noise."""
    horizon = context.config.agent.horizon
    repeat = context.config.env.action_repeat
    search = Programs(context.runner.agent, horizon, AXIS.candidates).search
    room = context.environment.spec.max_steps // repeat - horizon
    states = choose_states(context.rollouts.episodes, AXIS.states, room, AXIS.latest_step // repeat)
    branch = branches_for(context, states, AXIS.candidates)
    for start in states:
        candidates = search.candidates(context.params, *start)
        if played := candidates and play_candidates(context, branch, start, candidates.plans):
            yield Choice(start, *candidates, played.outcomes, played.horizon)


def rank_correlations(sources: Sequence[Context], models: Sequence[Context]) -> Iterator[float]:
    """Every model orders the candidates of the `sources`' planners, under the objective of the first."""
    choices = [choice for source in sources for choice in choices_of(source)]
    first = sources[0]
    programs = Programs(first.runner.agent, first.config.agent.horizon, AXIS.candidates)
    by_horizon = partial(programs.by_horizon, first.params.scales)

    def valued(outcomes: Outcome, horizon: int) -> Valued:
        return Valued._make(x[:, :horizon] for x in in_chunks(by_horizon, outcomes, size=AXIS.candidates))

    def trial(model: Context, choice: Choice) -> Trial:
        plans = choice.plans
        predicted = model.forecaster.outcomes(model.params, [choice.start] * len(plans), plans)
        imagined = Outcome._make(np.broadcast_to(x.T, plans.shape[1::-1]).T for x in predicted)
        real = Valued._make(x[None] for x in valued(choice.real, choice.horizon))
        episode, row = choice.start
        return Trial(episode.index, row, choice.is_late, valued(imagined, choice.horizon), real)

    for model in models:
        trials = [trial(model, choice) for choice in choices]
        yield decision_scores(trials, set(), float(first.params.scales.reward), False)["rank_correlation"][
            "mean"
        ]
