"""Scores one model of a study."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from wmplan import metrics, registry
from wmplan.core.chunks import padded
from wmplan.core.episode import Episode
from wmplan.core.seeds import Stream
from wmplan.data.moments import Moments
from wmplan.envs.environment import Environment
from wmplan.evaluation.axis import NotApplicable
from wmplan.evaluation.context import make_runner
from wmplan.evaluation.fidelity.curves import ErrorCurves, error_curves
from wmplan.evaluation.forecaster import Forecaster, spread_starts
from wmplan.evaluation.plausibility.axis import Plausibility
from wmplan.evaluation.plausibility.scores import ByKind
from wmplan.evaluation.roles.envs import RoleEnvs, policy_figures
from wmplan.evaluation.video.results import ImaginedScores, measured
from wmplan.experiment import assembly
from wmplan.experiment.fingerprint import RunFingerprint
from wmplan.experiment.stored import StoredRun
from wmplan.launch.study.results import ModelScores, ProxyMetric
from wmplan.runs.folder import FORMAT

_EPISODES, _HORIZON = 32, 10


class Common(NamedTuple):
    """The data on which every model's proxy metrics are measured, so that they are comparable."""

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
    return Common(episodes, reduce(Moments.add, episodes, Moments.empty(run.spec.obs_size)))


def measure(
    run: StoredRun, environment: Environment, common: Common, trajectories: int, fingerprint: RunFingerprint
) -> ModelScores:
    """Adds the episodes that the scores rest on to `fingerprint`."""
    config = run.config
    roles, video_axis = (registry.make_axis(name, config.axes[name]) for name in ("roles", "video"))
    with run.context(environment) as context:
        envs, forecaster = RoleEnvs(context, roles.updates), context.forecaster
        played = envs.play(envs.planner, envs.seeds(Stream.TEST, config.eval.episodes))
        planned = envs.record(played, keep=_EPISODES)
        fingerprint.add([*common.episodes, *planned.episodes])
        policy = envs.clone(envs.demonstrations(trajectories, imagined=True))
        cloned = envs.test(policy, config.eval.episodes)
        context.held_out = common.episodes
        curves = error_curves(replace(context, moments=common.moments), common.episodes)
        kinds, video = Plausibility().score(context), video_axis.score(context)
    video.pop("by_clip", None)
    return {
        "format": FORMAT,
        "utility": policy_figures(planned.rows),
        "data_engine": policy_figures(cloned),
        "cheap": _fidelity(curves) | _heads(forecaster, run, common) | _plausibility(kinds) | _video(video),
        "fidelity": curves,
        "plausibility": kinds,
        "video": video,
    }


def _metric(axis: str, value: float, lower_is_better: bool, backbone: str | None = None) -> ProxyMetric:
    return {"axis": axis, "value": value, "lower_is_better": lower_is_better, "backbone": backbone}


def _fidelity(curves: ErrorCurves | None) -> dict[str, ProxyMetric]:
    if not curves:
        return {}
    far = min(_HORIZON, len(curves["horizon"]))
    return {
        "rmse_1": _metric("fidelity", curves["rmse"][0], True),
        f"rmse_{far}": _metric("fidelity", curves["rmse"][far - 1], True),
        f"crps_{far}": _metric("fidelity", curves["crps"][far - 1], True),
        "tolerance_horizon": _metric("fidelity", curves["tolerance_horizon"], False),
    }


def _heads(forecaster: Forecaster, run: StoredRun, common: Common) -> dict[str, ProxyMetric]:
    """Open-loop errors of the reward and cost predictions, which are what a planner optimises."""
    starts = spread_starts(common.episodes, 1024)
    plans, reward, cost = (
        np.stack([padded(column(episode)[row + 1 :], _HORIZON) for episode, row in starts])
        for column in (lambda e: e.actions, lambda e: e.rows.reward, lambda e: e.rows.cost)
    )
    valid = np.arange(_HORIZON) < np.array([[episode.length - row] for episode, row in starts])
    expected = forecaster.outcomes(run.params, starts, plans)
    found = {"reward_error": _metric("fidelity", float(np.abs(expected.reward - reward)[valid].mean()), True)}
    if common.moments.cost.mean > 0:
        brier = metrics.brier(expected.cost[valid], np.nan_to_num(cost[valid]))
        found["collision_brier"] = _metric("fidelity", brier, True)
    return found


def _plausibility(kinds: ByKind) -> dict[str, ProxyMetric]:
    aurocs = {
        kind: scores["abs_auroc"]
        for kind, scores in kinds.items()
        if "not_applicable" not in scores and "solidity_" not in kind
    }
    found = {"plausibility_auroc": float(np.mean(list(aurocs.values())))} if aurocs else {}
    found |= {"solidity_auroc": aurocs["solidity"]} if "solidity" in aurocs else {}
    return {name: _metric("plausibility", value, False) for name, value in found.items()}


def _video(video: ImaginedScores | NotApplicable) -> dict[str, ProxyMetric]:
    if "not_applicable" in video:
        return {}
    composite = video["ewm_style"]
    return {
        name: _metric("video", figure["value"]["mean"], figure["lower_is_better"], figure["backbone"])
        for name, figure in measured(video).items()
    } | {"ewm_style": _metric("video", composite["value"], False, ", ".join(composite["averages"]))}
