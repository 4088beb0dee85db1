"""Real and imagined paths of a few episodes, as data for the report to draw."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from wmplan.core.episode import Episode
from wmplan.core.protocols import Params
from wmplan.core.spec import Spec
from wmplan.data.moments import Moments
from wmplan.envs.task import Task
from wmplan.evaluation.forecaster import Forecaster
from wmplan.report.run_figures import PathPanel, Points

_SCENES, _CHANNELS = 6, 6  # always the first ones, so that none is cherry-picked
_SERIES_LENGTH = 200


def paths(
    forecaster: Forecaster,
    params: Params,
    moments: Moments,
    episodes: Sequence[Episode],
    horizon: int,
    spec: Spec,
    task: Task | None,
    names: Sequence[str] = (),
) -> list[PathPanel]:
    """One panel for each episode on its scene or, without a scene, for each channel against time."""

    def rollouts(episode: Episode, length: int) -> dict[int, np.ndarray]:
        """For each starting row, the real observation there followed by the open-loop forecast."""
        rows = range(0, length, max(horizon // 2, 1))
        mean, _ = forecaster.observations(params, [(episode, row) for row in rows], horizon)
        obs = episode.rows.obs
        return {row: np.vstack([obs[row], mean[i, : length - row]]) for i, row in enumerate(rows)}

    def scene(task: Task, episode: Episode) -> PathPanel:
        obs, real = episode.rows.obs, task.trace(episode.rows.obs)
        return {
            "title": f"episode {episode.index}",
            "shapes": [
                {"role": role, "points": _listed(points), "radius": float(radius)}
                for role, points, radius in task.sketch(obs[0])
            ],
            "real": _listed(real),
            "imagined": [_listed(task.trace(path)) for path in rollouts(episode, episode.length).values()],
            "collisions": _listed(real[episode.rows.cost == 1]),
        }

    if not episodes:
        return []
    if task and task.sketch(episodes[0].rows.obs[0]):
        return [scene(task, episode) for episode in episodes[:_SCENES]]

    length = min(episodes[0].length, _SERIES_LENGTH)
    forecasts = rollouts(episodes[0], length)

    def series(row: int, values: np.ndarray) -> Points:
        return _listed(np.stack([row + np.arange(len(values)), values], -1))

    return [
        {
            "title": (names or spec.channels)[channel],
            "shapes": [],
            "real": series(0, episodes[0].rows.obs[: length + 1, channel]),
            "imagined": [series(row, path[:, channel]) for row, path in forecasts.items()],
            "collisions": [],
        }
        for channel in np.flatnonzero(moments.varies)[:_CHANNELS]
    ]


def _listed(points: ArrayLike) -> Points:
    return np.asarray(points, np.float64).tolist()
