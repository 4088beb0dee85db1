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


def fidelity(
    forecaster: Forecaster,
    params: Params,
    moments: Moments,
    episodes: Sequence[Episode],
    horizon: int,
    tolerance: float,
) -> dict[str, Any] | None:
    """None without an episode or a channel that varies. Horizons that no episode reaches are left out."""
    starts, varies = spread_starts(episodes, MAX_STARTS), moments.varies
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
        real, forecast, sampled = truth[used, h], mean[used, h - 1], members[used, h - 1]
        if not (np.isfinite(forecast).all() and np.isfinite(sampled).all()):
            raise RunError(f"The model's forecast of the observation is NaN or infinite at horizon {h}.")
        by_channel = metrics.mase(real, forecast, change)
        return {
            "horizon": h,
            "forecasts": int(used.sum()),
            "rmse": rmse(forecast - real),
            "persistence_rmse": rmse(truth[used, 0] - real),
            "mase": float(np.nanmean(by_channel)) if change.any() else None,
            "mase_by_channel": [None if np.isnan(value) else value for value in by_channel.tolist()],
            "crps": float((metrics.crps(real[:, varies], sampled[:, varies]) / std).mean()),
        }

    rows = [at(h) for h in range(1, min(horizon, remaining.max()) + 1)]
    curves = {name: [row[name] for row in rows] for name in rows[0]}
    within = metrics.tolerance_horizon(curves["rmse"], tolerance)
    return curves | {"tolerance": tolerance, "tolerance_horizon": within, "censored": within == len(rows)}
