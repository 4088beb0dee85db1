"""The rollout error of several models, on one set of episodes and in one unit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import TypedDict

import numpy as np

from wmplan import metrics
from wmplan.data.moments import Moments
from wmplan.evaluation.context import Context
from wmplan.evaluation.fidelity.curves import error_curves


class SharedError(TypedDict):
    """Each list is by horizon from 1, in standard deviations of the shared episodes."""

    rmse: list[float]  # the mean over the model's seeds
    persistence_rmse: list[float]
    starts: int
    tolerance: float
    tolerance_horizon: int


def shared_errors(models: Mapping[str, Sequence[Context]]) -> dict[str, SharedError | None]:
    """Each model has a context for each seed, all in one env.

    A model's own episodes would flatter it, and its own training data would give it another unit. So each
    model's agent and random actions supply equal shares of the episodes, and those set the unit.
    """
    firsts = [contexts[0] for contexts in models.values()]
    sources = [firsts[0].random_rollouts.episodes, *(own.rollouts.episodes for own in firsts)]
    sources = [episodes for episodes in sources if episodes]
    if not sources:
        return dict.fromkeys(models)
    share = -(-max(map(len, sources)) // len(sources))
    # Rotate the starts between sources. Otherwise, with many models, only the first few would be used.
    episodes = [
        own[(turn * share + index) % len(own)]
        for turn, own in enumerate(sources)
        for index in range(min(share, len(own)))
    ]
    moments = reduce(Moments.add, episodes, Moments.empty(firsts[0].environment.spec.obs_size))

    def error(contexts: Sequence[Context]) -> SharedError | None:
        if not contexts[0].forecaster.decodes:  # latents have no unit that models share
            return None
        by_seed = [c for own in contexts if (c := error_curves(replace(own, moments=moments), episodes))]
        if not by_seed:
            return None
        rmse = np.mean([c["rmse"] for c in by_seed], 0).tolist()
        tolerance = by_seed[0]["tolerance"]
        return {
            "rmse": rmse,
            "persistence_rmse": by_seed[0]["persistence_rmse"],
            "starts": by_seed[0]["forecasts"][0],
            "tolerance": tolerance,
            "tolerance_horizon": metrics.tolerance_horizon(rmse, tolerance),
        }

    return {name: error(contexts) for name, contexts in models.items()}
