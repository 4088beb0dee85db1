"""Forecasts by a model that was trained elsewhere. It reads a history itself, so no belief is filtered."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from wmplan.core.protocols import Outcome
from wmplan.models.outside.predictor import Past, Predictor


def observations(
    predictor: Predictor, pasts: Sequence[Past], plans: Float[np.ndarray, "n h a"], members: int
) -> tuple[Float[np.ndarray, "n h o"], Float[np.ndarray, "n h o members"]]:
    """A stochastic model has no mean to ask for, so the mean of its samples takes that place."""
    draws = members if predictor.interface.stochastic else 1
    sampled = np.moveaxis(
        predictor.predict(pasts, plans[:, None].repeat(draws, 1), own_reward=True).obs, 1, -1
    )
    return sampled.mean(-1), np.broadcast_to(sampled, (*sampled.shape[:-1], members))


def outcomes(
    predictor: Predictor, pasts: Sequence[Past], plans: Float[np.ndarray, "n h a"], members: int
) -> Outcome:
    draws = members if predictor.interface.stochastic else 1
    sampled = predictor.predict(pasts, plans[:, None].repeat(draws, 1), with_obs=False).outcome
    return Outcome._make(column.mean(1) for column in sampled)
