"""Open-loop error against horizon."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from wmplan import metrics
from wmplan.core.episode import Episode, Step
from wmplan.core.errors import RunError
from wmplan.core.protocols import Params
from wmplan.data.moments import Moments
from wmplan.evaluation.fidelity.linear import linear_forecasts
from wmplan.evaluation.forecaster import Forecaster, Start

MAX_STARTS = 1024
MAX_IMAGE_STARTS = 48
BEFORE_CONTACT = 3  # a start is near a contact if one follows within this many agent steps
_MIN_SHARE = 0.25  # the horizon is lowered until this share of the candidate starts is usable


class ErrorCurves(TypedDict):
    """Each list has one entry for each horizon. RMSE and CRPS are in training standard deviations."""

    psnr: NotRequired[list[float]]  # dB; this and the next three exist only for images
    ssim: NotRequired[list[float]]
    persistence_psnr: NotRequired[list[float]]
    persistence_ssim: NotRequired[list[float]]
    horizon: list[int]  # agent steps, from 1
    forecasts: list[int]  # the number of starts scored
    rmse: list[float]
    persistence_rmse: list[float]
    linear_rmse: list[float] | None  # None for images or a single episode
    mase: list[float | None]  # None if no channel ever changes
    mase_by_channel: list[list[float | None]] | None  # [horizon channel]; None for images
    crps: list[float]
    starts: int | None
    episodes: int | None
    tolerance: float
    tolerance_horizon: int  # the number of steps for which RMSE stays within the tolerance
    censored: bool  # RMSE never left the tolerance, so `tolerance_horizon` is a lower bound


class FidelityScores(ErrorCurves):
    """The curves of the held-out episodes. Validation during training leaves out the other two sets."""

    random: NotRequired[ErrorCurves | None]  # on episodes of random actions
    contacts: NotRequired[ErrorCurves | None]  # on starts just before a contact


class _Errors(NamedTuple):
    """At one horizon."""

    rmse: float
    persistence_rmse: float
    mase_by_channel: np.ndarray
    crps: float


def whole_steps(episodes: Sequence[Episode], repeat: int) -> list[Episode]:
    """Drops a last step on which the episode ended partway through the action repeat.

    Less time passes in it than in any other step, and it would be scored at the last horizon alone.
    """

    def trimmed(episode: Episode) -> Episode:
        if not (episode.length - 1) * repeat < episode.env_steps < episode.length * repeat:
            return episode
        rows = Step._make(column[:-1] for column in episode.rows)
        return replace(
            episode, rows=rows, actions=episode.actions[:-1], env_steps=(episode.length - 1) * repeat
        )

    return [episode for episode in map(trimmed, episodes) if episode.length]


def common_starts(
    episodes: Sequence[Episode], horizon: int, limit: int, near_contacts: bool = False
) -> tuple[list[Start], int]:
    """Up to `limit` starts, and a horizon up to which every one of them has real steps to compare with.

    Short episodes lower the horizon. Otherwise only the first rows of the longest episodes would qualify.
    """
    rows = [_before_contacts(e) if near_contacts else np.arange(e.length) for e in episodes]
    if not sum(map(len, rows)):
        return [], 0
    owners = np.repeat(np.arange(len(episodes)), list(map(len, rows)))
    row = np.concatenate(rows)
    remaining = np.array([episode.length for episode in episodes])[owners] - row
    needed = min(math.ceil(_MIN_SHARE * len(row)), MAX_STARTS)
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
) -> ErrorCurves | None:
    """Every horizon is scored on the same starts. Returns None if there is no start or no channel varies."""
    image = forecaster.image
    varies = moments.varies
    starts, horizon = common_starts(
        episodes, horizon, MAX_IMAGE_STARTS if image else MAX_STARTS, near_contacts
    )
    if not starts or not varies.any():
        return None
    mean, members = forecaster.observations(params, starts, horizon)
    truth = np.stack([episode.rows.obs[row : row + horizon + 1] for episode, row in starts])  # [n 1+h o]
    actions = np.stack([episode.actions[row + 1 : row + horizon + 1] for episode, row in starts])
    linear = None if image else linear_forecasts(episodes, moments, starts, actions)
    std = moments.obs.std[varies]
    change = np.where(varies, moments.change.mean, 0)

    def rmse(errors: np.ndarray) -> float:
        return float(np.sqrt(((errors[:, varies] / std) ** 2).mean()))

    def at(h: int) -> _Errors:
        columns = truth[:, 0], truth[:, h], mean[:, h - 1], members[:, h - 1]
        start, real, forecast, sampled = (column.astype(np.float32) for column in columns)
        if not (np.isfinite(forecast).all() and np.isfinite(sampled).all()):
            raise RunError(f"The model's forecast of the observation is NaN or infinite at horizon {h}.")
        crps = float((metrics.crps(real[:, varies], sampled[:, varies]) / std).mean())
        return _Errors(rmse(forecast - real), rmse(start - real), metrics.mase(real, forecast, change), crps)

    def image_curve(metric: Callable[..., np.ndarray], forecasts: np.ndarray) -> list[float]:
        def frames(obs: np.ndarray) -> np.ndarray:
            return obs.astype(np.float32).reshape(-1, *image)

        pairs = ((frames(truth[:, h]), frames(forecasts[:, h - 1])) for h in horizons)
        return [float(metric(*pair, data_range=255).mean()) for pair in pairs]

    horizons = list(range(1, horizon + 1))
    errors = [at(h) for h in horizons]
    within = metrics.tolerance_horizon([e.rmse for e in errors], tolerance)
    curves: ErrorCurves = {
        "horizon": horizons,
        "forecasts": [len(starts)] * horizon,
        "rmse": [e.rmse for e in errors],
        "persistence_rmse": [e.persistence_rmse for e in errors],
        "linear_rmse": (
            None
            if linear is None
            else [rmse(linear[:, h - 1] - truth[:, h].astype(np.float32)) for h in horizons]
        ),
        "mase": [float(np.nanmean(e.mase_by_channel)) if change.any() else None for e in errors],
        "mase_by_channel": None if image else [_nan_to_none(e.mase_by_channel) for e in errors],
        "crps": [e.crps for e in errors],
        "starts": len(starts),
        "episodes": len({id(episode) for episode, _ in starts}),
        "tolerance": tolerance,
        "tolerance_horizon": within,
        "censored": within == horizon,
    }
    if not image:
        return curves
    persistence = np.broadcast_to(truth[:, :1], mean.shape)
    return {
        "psnr": image_curve(metrics.psnr, mean),
        "ssim": image_curve(metrics.ssim, mean),
        "persistence_psnr": image_curve(metrics.psnr, persistence),
        "persistence_ssim": image_curve(metrics.ssim, persistence),
        **curves,
    }


def _nan_to_none(values: np.ndarray) -> list[float | None]:
    return [None if np.isnan(value) else value for value in values.tolist()]
