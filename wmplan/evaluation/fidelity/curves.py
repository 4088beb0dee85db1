"""Open-loop error against horizon."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from wmplan import metrics
from wmplan.core.episode import Episode
from wmplan.core.errors import RunError
from wmplan.core.protocols import Params
from wmplan.data.moments import Moments
from wmplan.evaluation.fidelity.linear import linear_forecasts
from wmplan.evaluation.forecaster import Forecaster, Start

MAX_STARTS = 1024
MAX_IMAGE_STARTS = 48
BEFORE_CONTACT = 3  # a start is near a contact if one follows within this many agent steps
_LEAST_SHARE = 0.25  # of the candidate starts, which a horizon must leave


def common_starts(
    episodes: Sequence[Episode], horizon: int, limit: int, near_contacts: bool = False
) -> tuple[list[Start], int]:
    """Up to `limit` starts, and a horizon up to which every one of them has real steps to compare with.

    Where episodes are short the horizon is lowered, or only the first rows of the longest would be left.
    """
    rows = [_before_contacts(e) if near_contacts else np.arange(e.length) for e in episodes]
    if not sum(map(len, rows)):
        return [], 0
    owners, row = np.repeat(np.arange(len(episodes)), list(map(len, rows))), np.concatenate(rows)
    remaining = np.array([episode.length for episode in episodes])[owners] - row
    needed = min(math.ceil(_LEAST_SHARE * len(row)), MAX_STARTS)
    horizon = min(horizon, int(np.sort(remaining)[-needed]))
    usable = np.flatnonzero(remaining >= horizon)
    picks = np.sort(np.random.default_rng(0).choice(usable, min(limit, len(usable)), replace=False))
    return [(episodes[int(owners[i])], int(row[i])) for i in picks], horizon


def _before_contacts(episode: Episode) -> np.ndarray:
    rows = np.flatnonzero(episode.rows.cost == 1)[:, None] - np.arange(1, BEFORE_CONTACT + 1)
    return np.unique(rows[rows >= 0])


def fidelity(
    forecaster: Forecaster,
    params: Params,
    moments: Moments,
    episodes: Sequence[Episode],
    horizon: int,
    tolerance: float,
    near_contacts: bool = False,
) -> dict[str, Any] | None:
    """Every horizon is scored on the same starts. None without a start or a channel that varies."""
    image, varies = forecaster.image, moments.varies
    starts, horizon = common_starts(
        episodes, horizon, MAX_IMAGE_STARTS if image else MAX_STARTS, near_contacts
    )
    if not starts or not varies.any():
        return None
    mean, members = forecaster.observations(params, starts, horizon)
    truth = np.stack([episode.rows.obs[row : row + horizon + 1] for episode, row in starts])  # [n 1+h o]
    actions = np.stack([episode.actions[row + 1 : row + horizon + 1] for episode, row in starts])
    linear = None if image else linear_forecasts(episodes, moments, starts, actions)
    std, change = moments.obs.std[varies], np.where(varies, moments.change.mean, 0)

    def rmse(errors: np.ndarray) -> float:
        return float(np.sqrt(((errors[:, varies] / std) ** 2).mean()))

    def at(h: int) -> dict[str, Any]:
        columns = truth[:, 0], truth[:, h], mean[:, h - 1], members[:, h - 1]
        start, real, forecast, sampled = (column.astype(np.float32) for column in columns)
        if not (np.isfinite(forecast).all() and np.isfinite(sampled).all()):
            raise RunError(f"The model's forecast of the observation is NaN or infinite at horizon {h}.")
        by_channel = metrics.mase(real, forecast, change)
        return (_likeness(real, forecast, start, image) if image else {}) | {
            "horizon": h,
            "forecasts": len(starts),
            "rmse": rmse(forecast - real),
            "persistence_rmse": rmse(start - real),
            "linear_rmse": None if linear is None else rmse(linear[:, h - 1] - real),
            "mase": float(np.nanmean(by_channel)) if change.any() else None,
            "mase_by_channel": by_channel,
            "crps": float((metrics.crps(real[:, varies], sampled[:, varies]) / std).mean()),
        }

    rows = [at(h) for h in range(1, horizon + 1)]
    curves: dict[str, Any] = {name: [row[name] for row in rows] for name in rows[0]}
    listed = ([None if np.isnan(x) else x for x in row["mase_by_channel"].tolist()] for row in rows)
    curves["mase_by_channel"] = None if image else list(listed)
    curves["linear_rmse"] = None if linear is None else curves["linear_rmse"]
    within = metrics.tolerance_horizon(curves["rmse"], tolerance)
    return curves | {
        "starts": len(starts),
        "episodes": len({id(episode) for episode, _ in starts}),
        "tolerance": tolerance,
        "tolerance_horizon": within,
        "censored": within == len(rows),
    }


def _likeness(
    real: np.ndarray, forecast: np.ndarray, start: np.ndarray, image: tuple[int, ...]
) -> dict[str, float]:
    return {
        prefix + metric.__name__: float(
            metric(real.reshape(-1, *image), guess.reshape(-1, *image), data_range=255).mean()
        )
        for prefix, guess in (("", forecast), ("persistence_", start))
        for metric in (metrics.psnr, metrics.ssim)
    }
