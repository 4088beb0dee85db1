"""Real and imagined paths of a few episodes, as data for the report to draw."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wmplan.core.episode import Episode
from wmplan.core.protocols import Params
from wmplan.core.spec import Spec
from wmplan.data.moments import Moments
from wmplan.envs.task import Task
from wmplan.evaluation.forecaster import Forecaster

_SCENES, _CHANNELS = 6, 6  # the first ones, never a choice of good ones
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
) -> list[dict[str, Any]]:
    """One panel for each episode on its scene or, without a scene, for each channel against time."""

    def dreams(episode: Episode, length: int) -> dict[int, np.ndarray]:
        """By starting row: the real observation there, then the open-loop forecast."""
        rows = range(0, length, max(horizon // 2, 1))
        mean, _ = forecaster.observations(params, [(episode, row) for row in rows], horizon)
        obs = episode.rows.obs
        return {row: np.vstack([obs[row], mean[i, : length - row]]) for i, row in enumerate(rows)}

    def scene(task: Task, episode: Episode) -> dict[str, Any]:
        obs, real = episode.rows.obs, task.trace(episode.rows.obs)
        return {
            "title": f"episode {episode.index}",
            "shapes": [
                {"role": role, "points": _listed(points), "radius": float(radius)}
                for role, points, radius in task.sketch(obs[0])
            ],
            "real": _listed(real),
            "imagined": [_listed(task.trace(dream)) for dream in dreams(episode, episode.length).values()],
            "collisions": _listed(real[episode.rows.cost == 1]),
        }

    if not episodes:
        return []
    if task and task.sketch(episodes[0].rows.obs[0]):
        return [scene(task, episode) for episode in episodes[:_SCENES]]

    length = min(episodes[0].length, _SERIES_LENGTH)
    forecasts = dreams(episodes[0], length)

    def series(row: int, values: np.ndarray) -> list:
        return _listed(np.stack([row + np.arange(len(values)), values], -1))

    return [
        {
            "title": (names or spec.channels)[channel],
            "shapes": [],
            "real": series(0, episodes[0].rows.obs[: length + 1, channel]),
            "imagined": [series(row, dream[:, channel]) for row, dream in forecasts.items()],
            "collisions": [],
        }
        for channel in np.flatnonzero(moments.varies)[:_CHANNELS]
    ]


def _listed(points: Any) -> list:
    return np.asarray(points, np.float64).tolist()
