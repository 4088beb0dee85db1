"""Open-loop error against horizon."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wmplan import metrics
from wmplan.core.episode import Episode
from wmplan.core.errors import RunError
from wmplan.core.protocols import Params
from wmplan.data.moments import Moments
from wmplan.evaluation.forecaster import Forecaster, padded, spread_starts

MAX_STARTS = 1024
MAX_IMAGE_STARTS = 48


def fidelity(
    forecaster: Forecaster,
    params: Params,
    moments: Moments,
    episodes: Sequence[Episode],
    horizon: int,
    tolerance: float,
) -> dict[str, Any] | None:
    """None without an episode or a channel that varies. Horizons that no episode reaches are left out."""
    image = forecaster.image
    starts, varies = spread_starts(episodes, MAX_IMAGE_STARTS if image else MAX_STARTS), moments.varies
    if not starts or not varies.any():
        return None
    mean, members = forecaster.observations(params, starts, horizon)
    truth = np.stack([padded(episode.rows.obs[row:], horizon + 1) for episode, row in starts])  # [n 1+h o]
    remaining = np.array([episode.length - row for episode, row in starts])
    std, change = moments.obs.std[varies], np.where(varies, moments.change.mean, 0)

    def rmse(errors: np.ndarray) -> float:
        return float(np.sqrt(((errors[:, varies] / std) ** 2).mean()))

    def at(h: int) -> dict[str, Any]:
        used = remaining >= h
        columns = truth[used, 0], truth[used, h], mean[used, h - 1], members[used, h - 1]
        start, real, forecast, sampled = (column.astype(np.float32) for column in columns)
        if not (np.isfinite(forecast).all() and np.isfinite(sampled).all()):
            raise RunError(f"The model's forecast of the observation is NaN or infinite at horizon {h}.")
        by_channel = metrics.mase(real, forecast, change)
        return (_likeness(real, forecast, start, image) if image else {}) | {
            "horizon": h,
            "forecasts": int(used.sum()),
            "rmse": rmse(forecast - real),
            "persistence_rmse": rmse(start - real),
            "mase": float(np.nanmean(by_channel)) if change.any() else None,
            "mase_by_channel": by_channel,
            "crps": float((metrics.crps(real[:, varies], sampled[:, varies]) / std).mean()),
        }

    rows = [at(h) for h in range(1, min(horizon, remaining.max()) + 1)]
    curves: dict[str, Any] = {name: [row[name] for row in rows] for name in rows[0]}
    listed = ([None if np.isnan(x) else x for x in row["mase_by_channel"].tolist()] for row in rows)
    curves["mase_by_channel"] = None if image else list(listed)
    within = metrics.tolerance_horizon(curves["rmse"], tolerance)
    return curves | {"tolerance": tolerance, "tolerance_horizon": within, "censored": within == len(rows)}


def _likeness(
    real: np.ndarray, forecast: np.ndarray, start: np.ndarray, image: tuple[int, ...]
) -> dict[str, float]:
    return {
        prefix + metric.__name__: float(metric(real.reshape(-1, *image), guess.reshape(-1, *image)).mean())
        for prefix, guess in (("", forecast), ("persistence_", start))
        for metric in (metrics.psnr, metrics.ssim)
    }
