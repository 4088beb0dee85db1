"""Calls the optional methods `encode` and `propose`, and checks their results."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Shaped

from wmplan.core.episode import in_range
from wmplan.models.outside.predictor import Past, Predictor

_ENCODED_AT_ONCE = 64


def encode(predictor: Predictor, obs: Shaped[np.ndarray, "t o"]) -> Float[np.ndarray, "t z"]:
    """Each row is a history of its own, as a goal is."""
    parts = []
    for start in range(0, len(obs), _ENCODED_AT_ONCE):
        rows = predictor.interface.obs_to_model(obs[start : start + _ENCODED_AT_ONCE, None])
        latents = predictor.code.call("encode", rows, doing=f"in `encode`, given obs {list(rows.shape)}")
        parts.append(np.array(latents, np.float32).reshape(len(rows), -1))
    if not in_range(whole := np.concatenate(parts)).all():
        raise predictor.code.breach("encode", "returned NaN or infinity from `encode`")
    return whole


def propose(
    predictor: Predictor, pasts: Sequence[Past], count: int, horizon: int
) -> Float[np.ndarray, "b n h a"]:
    """In [-1, 1]."""
    space = predictor.spec.actions
    plans = np.empty((len(pasts), count, horizon, space.size), np.float32)
    for length, indices in predictor.by_length(pasts).items():
        some = [pasts[i] for i in indices]
        obs, actions = predictor.history(some, length)
        arguments = obs, actions, count, horizon, predictor.goals(some)
        given = predictor.code.call("propose", *arguments, doing=f"in `propose`, given obs {list(obs.shape)}")
        expected = len(some), count, horizon, actions.shape[-1]
        if given.shape != expected:
            problem = f"returned the shape {list(given.shape)} from `propose`."
            raise predictor.code.breach(
                "propose", f"{problem} It must be [b, count, horizon, a] = {list(expected)}"
            )
        if not in_range(given).all():
            raise predictor.code.breach("propose", "returned NaN or infinity from `propose`")
        plans[indices] = predictor.interface.actions_from_model(space, given)
    return plans
