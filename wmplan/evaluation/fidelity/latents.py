"""Open-loop error of a model without a decoder, in its own latent space, and whether that has collapsed."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numpy as np
from jaxtyping import Float

from wmplan.core.episode import Episode
from wmplan.evaluation.context import Context

_EPISODES = 32
_MOST_ROWS = 256  # for the spectrum
_LEAST_MOVEMENT = 0.02
_ROUNDING = 1e-3  # of the latents' size; bfloat16 resolves little less


class LatentSpace(TypedDict):
    size: int
    effective_rank: float  # the number of equal directions that have the same entropy of variance
    movement: float  # the spread within episodes, as a share of that over all of them
    collapsed: bool  # latents stand still while observations change, so any forecast would look exact


class Encoded(NamedTuple):
    by_episode: dict[int, Float[np.ndarray, "rows z"]]  # by `id`
    spread: float  # one standard deviation for all coordinates, since a planner's distance weighs them alike
    space: LatentSpace


def scored_episodes(episodes: Sequence[Episode]) -> Sequence[Episode]:
    return episodes[:_EPISODES]  # latents can be as large as images


def encode(context: Context, episodes: Sequence[Episode]) -> Encoded:
    assert context.forecaster.encode
    by_episode = {id(e): context.forecaster.encode(context.params, e.rows.obs) for e in episodes}
    rows = np.concatenate(list(by_episode.values()))
    varies = np.ptp(rows, 0) > 0
    spread = float(np.sqrt(rows.var(0, np.float64).sum() / max(varies.sum(), 1)))
    within = np.sqrt(sum(len(own) * own.var(0, np.float64).sum() for own in by_episode.values()) / len(rows))
    overall = np.sqrt(rows.var(0, np.float64).sum())
    magnitude = np.sqrt(np.square(rows[:, varies], dtype=np.float64).mean(0).sum())
    is_still = within <= max(_LEAST_MOVEMENT * overall, _ROUNDING * magnitude)
    space: LatentSpace = {
        "size": rows.shape[1],
        "effective_rank": _effective_rank(rows[:: -(-len(rows) // _MOST_ROWS)]),
        "movement": float(within / overall) if overall else 0.0,
        "collapsed": bool(is_still and any(np.ptp(e.rows.obs, 0).any() for e in episodes)),
    }
    return Encoded(by_episode, spread, space)


def _effective_rank(rows: Float[np.ndarray, "n z"]) -> float:
    """Roy and Vetterli (2007), on the variances."""
    variances = np.linalg.svd(rows - rows.mean(0, np.float64), compute_uv=False) ** 2
    if not variances.any():
        return 0.0
    shares = variances[variances > 0] / variances.sum()
    return float(np.exp(-(shares * np.log(shares)).sum()))


def latent_warnings(context: Context) -> list[str]:
    if context.forecaster.decodes or not context.random_rollouts.episodes:
        return []
    if not context.forecaster.encode:
        return ["The model returns neither 'obs', nor 'latent' with `encode`, so fidelity is not measured."]
    space = encode(context, scored_episodes(context.random_rollouts.episodes)).space
    if not space["collapsed"]:
        return []
    return [
        "The model's latent space has collapsed: its latents hardly move while the observations change. "
        "Forecasts of them would look exact, so fidelity is not measured."
    ]
