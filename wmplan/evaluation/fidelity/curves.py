"""Open-loop error against horizon."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, NotRequired, TypedDict

import numpy as np
from jaxtyping import Bool, Float

from wmplan import metrics
from wmplan.core.episode import Episode, Step
from wmplan.core.errors import RunError
from wmplan.core.protocols import Params
from wmplan.evaluation.context import Context
from wmplan.evaluation.fidelity import latents
from wmplan.evaluation.fidelity.linear import linear_forecasts
from wmplan.evaluation.forecaster import Start

MAX_STARTS = 1024
MAX_IMAGE_STARTS = 48
BEFORE_CONTACT = 3  # a start is near a contact if one follows within this many agent steps
_MIN_SHARE = 0.25  # the horizon is lowered until this share of the candidate starts is usable


class ErrorCurves(TypedDict):
    """Each list has one entry for each horizon. RMSE and CRPS are in training standard deviations."""

    latent: NotRequired[latents.LatentSpace]  # if they are of latents, in the spread of these episodes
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


class _Compared(NamedTuple):
    """Observations, or the latents of a model without a decoder."""

    rows: Callable[[Episode], np.ndarray]
    forecast: Callable[[Params, Sequence[Start], int], tuple[np.ndarray, np.ndarray]]
    varies: Bool[np.ndarray, " o"]
    std: Float[np.ndarray, " varying"]
    change: Float[np.ndarray, " o"]  # the mean over a step; 0 where it does not vary


def _observations(context: Context) -> _Compared:
    moments = context.moments
    varies = moments.varies
    change = np.where(varies, moments.change.mean, 0)
    forecast = context.forecaster.observations
    return _Compared(lambda e: e.rows.obs, forecast, varies, moments.obs.std[varies], change)


def _latents(context: Context, encoded: latents.Encoded) -> _Compared:
    rows = encoded.by_episode
    varies = np.ptp(np.concatenate(list(rows.values())), 0) > 0
    change = np.concatenate([np.abs(np.diff(own, axis=0)) for own in rows.values()]).mean(0)
    std = np.full(varies.sum(), encoded.spread)
    return _Compared(lambda e: rows[id(e)], context.forecaster.latents, varies, std, change)


def error_curves(
    context: Context, episodes: Sequence[Episode], near_contacts: bool = False
) -> ErrorCurves | None:
    """Every horizon is scored on the same starts.

    Returns None if there is no start, if no channel varies, or if the latents have collapsed.
    """
    forecaster = context.forecaster
    episodes = whole_steps(episodes, context.config.env.action_repeat)
    if not (forecaster.decodes or forecaster.encode):
        return None
    if not forecaster.decodes:
        episodes = latents.scored_episodes(episodes)
    limit = MAX_IMAGE_STARTS if forecaster.image else MAX_STARTS
    starts, horizon = common_starts(episodes, context.config.eval.horizon, limit, near_contacts)
    if not starts:
        return None
    if forecaster.decodes:
        return _curves(context, _observations(context), episodes, starts, horizon)
    encoded = latents.encode(context, episodes)
    if encoded.space["collapsed"]:
        return None
    curves = _curves(context, _latents(context, encoded), episodes, starts, horizon)
    return curves and {**curves, "latent": encoded.space}


def _curves(
    context: Context, compared: _Compared, episodes: Sequence[Episode], starts: list[Start], horizon: int
) -> ErrorCurves | None:
    _, _, varies, std, change = compared
    if not varies.any():
        return None
    image = context.forecaster.image if context.forecaster.decodes else ()
    of_channels = context.forecaster.decodes and not image
    tolerance = context.environment.spec.tolerance
    mean, members = compared.forecast(context.params, starts, horizon)
    truth = np.stack([compared.rows(e)[row : row + horizon + 1] for e, row in starts])  # [n 1+h o]
    actions = np.stack([episode.actions[row + 1 : row + horizon + 1] for episode, row in starts])
    linear = linear_forecasts(episodes, context.moments, starts, actions) if of_channels else None
    horizons = list(range(1, horizon + 1))
    persistence = np.broadcast_to(truth[:, :1], mean.shape)
    for h in horizons:
        if not all(np.isfinite(x[:, h - 1].astype(np.float32)).all() for x in (mean, members)):
            raise RunError(f"The model's forecast of the observation is NaN or infinite at horizon {h}.")

    def curve(metric: Callable[..., Any], forecasts: np.ndarray, dtype: type = np.float32) -> list[Any]:
        """One horizon at a time, since images are large as floats."""
        return [metric(truth[:, h].astype(np.float32), forecasts[:, h - 1].astype(dtype)) for h in horizons]

    def rmse(real: np.ndarray, forecast: np.ndarray) -> float:
        return float(np.sqrt((((forecast - real)[:, varies] / std) ** 2).mean()))

    def crps(real: np.ndarray, sampled: np.ndarray) -> float:
        return float((metrics.crps(real[:, varies], sampled[:, varies]) / std).mean())

    def of_images(metric: Callable[..., np.ndarray], *obs: np.ndarray) -> float:
        return float(metric(*(x.reshape(-1, *image) for x in obs), data_range=255).mean())

    errors = curve(rmse, mean)
    mase = curve(partial(metrics.mase, scale=change), mean)  # [h o]
    within = metrics.tolerance_horizon(errors, tolerance)
    curves: ErrorCurves = {
        "horizon": horizons,
        "forecasts": [len(starts)] * horizon,
        "rmse": errors,
        "persistence_rmse": curve(rmse, persistence),
        "linear_rmse": None if linear is None else curve(rmse, linear, np.float64),
        "mase": [float(np.nanmean(by_channel)) if change.any() else None for by_channel in mase],
        "mase_by_channel": np.where(np.isnan(mase), np.array(None), mase).tolist() if of_channels else None,
        "crps": curve(crps, members),
        "starts": len(starts),
        "episodes": len({id(episode) for episode, _ in starts}),
        "tolerance": tolerance,
        "tolerance_horizon": within,
        "censored": within == horizon,
    }
    if not image:
        return curves
    return {
        "psnr": curve(partial(of_images, metrics.psnr), mean),
        "ssim": curve(partial(of_images, metrics.ssim), mean),
        "persistence_psnr": curve(partial(of_images, metrics.psnr), persistence),
        "persistence_ssim": curve(partial(of_images, metrics.ssim), persistence),
        **curves,
    }
