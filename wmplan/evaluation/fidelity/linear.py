"""A least-squares linear model of the dynamics: the baseline that a learned model has to beat."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from wmplan.core.episode import Episode
from wmplan.data.moments import Moments
from wmplan.evaluation.forecaster import Start

_FOLDS = 5
_MAX_ROWS = 50_000  # in the fit, over all episodes
_RIDGE = 1e-9  # per row; just enough to solve with constant or duplicated channels
_LIMIT = 1e3  # standard deviations; keeps the rollouts of an unstable fit finite


def linear_forecasts(
    episodes: Sequence[Episode],
    moments: Moments,
    starts: Sequence[Start],
    actions: Float[np.ndarray, "n h a"],
) -> Float[np.ndarray, "n h o"] | None:
    """Open-loop forecasts by next = obs + [obs, action, 1] W, or None with fewer than two episodes.

    The episodes are cross-validated: each is forecast by a fit to the other folds.
    """
    folds = min(_FOLDS, len(episodes))
    if folds < 2:
        return None
    mean, std = moments.obs.mean, np.where(moments.varies, moments.obs.std, 1)
    stride = -(-sum(episode.length for episode in episodes) // _MAX_ROWS)

    def normal_equations(part: Sequence[Episode]) -> Float[np.ndarray, "inputs inputs+o"]:
        obs, next_obs, applied = (
            np.concatenate(column)[::stride]
            for column in zip(*((e.rows.obs[:-1], e.rows.obs[1:], e.actions[1:]) for e in part), strict=True)
        )
        x = _inputs((obs - mean) / std, applied)
        change = (next_obs.astype(np.float64) - obs) / std
        return np.hstack([x.T @ x + _RIDGE * len(x) * np.eye(x.shape[1]), x.T @ change])

    equations = np.stack([normal_equations(episodes[fold::folds]) for fold in range(folds)])
    fold_of = {id(episode): i % folds for i, episode in enumerate(episodes)}
    owners = np.array([fold_of[id(episode)] for episode, _ in starts])
    first = (np.stack([episode.rows.obs[row] for episode, row in starts]) - mean) / std
    forecasts = np.empty((*actions.shape[:2], len(mean)))
    for fold in range(folds):
        others = np.delete(equations, fold, 0).sum(0)
        weights, own = np.linalg.solve(*np.hsplit(others, [len(others)])), owners == fold
        obs = first[own]
        for step in range(actions.shape[1]):
            obs = (obs + _inputs(obs, actions[own, step]) @ weights).clip(-_LIMIT, _LIMIT)
            forecasts[own, step] = obs
    return forecasts * std + mean


def _inputs(
    obs: Float[np.ndarray, "n o"], actions: Float[np.ndarray, "n a"]
) -> Float[np.ndarray, "n inputs"]:
    return np.hstack([obs, actions, np.ones((len(obs), 1))])
