"""One model's row of the leaderboard."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from wmplan import metrics, registry
from wmplan.core.chunks import padded
from wmplan.core.episode import Episode
from wmplan.core.seeds import Stream
from wmplan.data.moments import Moments
from wmplan.envs.environment import Environment
from wmplan.evaluation.context import make_runner
from wmplan.evaluation.fidelity.axis import error_curves
from wmplan.evaluation.forecaster import Forecaster, spread_starts
from wmplan.evaluation.plausibility.axis import Plausibility
from wmplan.evaluation.roles import engine
from wmplan.evaluation.roles.envs import figures
from wmplan.experiment import assembly
from wmplan.experiment.stored import StoredRun

_EPISODES, _HORIZON = 32, 10


class Common(NamedTuple):
    """What every model's cheap metrics are taken on, so that they compare."""

    episodes: list[Episode]
    moments: Moments


def common_episodes(run: StoredRun, environment: Environment) -> Common:
    """Validation episodes of one model's exploring planner, and as many of random actions."""
    collector = assembly.make_collector(run.config, run.spec, run.model)
    with run.context(environment) as test:
        context = replace(test, stream=Stream.VALIDATION)
        planned, random = (
            context.play(make_runner(run.config, environment, agent), _EPISODES)
            for agent in (collector, None)
        )
    episodes = [episode for both in zip(planned.episodes, random.episodes, strict=False) for episode in both]
    moments = Moments.empty(run.spec.obs_size)
    for episode in episodes:
        moments = moments.add(episode)
    return Common(episodes, moments)


def measure(run: StoredRun, environment: Environment, common: Common, trajectories: int) -> dict[str, Any]:
    config = run.config
    roles, video_axis = (registry.make_axis(name, config.axes[name]) for name in ("roles", "video"))
    with run.context(environment) as context:
        envs, forecaster = roles.role_envs(context), context.forecaster
        planned = envs.record(envs.play(envs.planner, envs.seeds(Stream.TEST, config.eval.episodes))).rows
        cloned = engine.trained_on(envs, envs.demonstrations(trajectories, dreamt=True), config.eval.episodes)
        context.held_out = common.episodes
        curves = error_curves(replace(context, moments=common.moments), common.episodes)
        kinds, video = Plausibility().score(context), video_axis.score(context)
    video.pop("by_clip", None)
    return {
        "utility": figures(planned),
        "data_engine": figures(cloned),
        "cheap": _fidelity(curves) | _heads(forecaster, run, common) | _plausibility(kinds) | _video(video),
        "fidelity": curves,
        "plausibility": kinds,
        "video": video,
    }


def _metric(axis: str, value: float, lower_is_better: bool, backbone: str | None = None) -> dict[str, Any]:
    return {"axis": axis, "value": value, "lower_is_better": lower_is_better, "backbone": backbone}


def _fidelity(curves: dict[str, Any] | None) -> dict[str, Any]:
    if not curves:
        return {}
    far = min(_HORIZON, len(curves["horizon"]))
    errors = {f"{name}_{h}": curves[name][h - 1] for name, h in (("rmse", 1), ("rmse", far), ("crps", far))}
    return {name: _metric("fidelity", value, True) for name, value in errors.items()} | {
        "tolerance_horizon": _metric("fidelity", curves["tolerance_horizon"], False)
    }


def _heads(forecaster: Forecaster, run: StoredRun, common: Common) -> dict[str, Any]:
    """Open-loop errors of what a planner reads."""
    starts = spread_starts(common.episodes, 1024)
    plans, reward, cost = (
        np.stack([padded(column(episode)[row + 1 :], _HORIZON) for episode, row in starts])
        for column in (lambda e: e.actions, lambda e: e.rows.reward, lambda e: e.rows.cost)
    )
    real = np.arange(_HORIZON) < np.array([[episode.length - row] for episode, row in starts])
    expected = forecaster.outcomes(run.params, starts, plans)
    found = {"reward_error": _metric("fidelity", float(np.abs(expected.reward - reward)[real].mean()), True)}
    if common.moments.cost.mean > 0:
        brier = metrics.brier(expected.cost[real], np.nan_to_num(cost[real]))
        found["collision_brier"] = _metric("fidelity", brier, True)
    return found


def _plausibility(kinds: dict[str, Any]) -> dict[str, Any]:
    aurocs = {
        kind: figures["abs_auroc"]
        for kind, figures in kinds.items()
        if figures["pairs"] and "solidity_" not in kind
    }
    found = {"plausibility_auroc": float(np.mean(list(aurocs.values())))} if aurocs else {}
    found |= {"solidity_auroc": aurocs["solidity"]} if "solidity" in aurocs else {}
    return {name: _metric("plausibility", value, False) for name, value in found.items()}


def _video(video: dict[str, Any]) -> dict[str, Any]:
    if "not_applicable" in video:
        return {}
    return {
        name: _metric("video", figure["value"]["mean"], figure["lower_is_better"], figure["backbone"])
        for name, figure in video["metrics"].items()
        if figure["value"]
    } | {
        "ewm_style": _metric(
            "video", video["ewm_style"]["value"], False, ", ".join(video["ewm_style"]["averages"])
        )
    }
