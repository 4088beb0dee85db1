"""Real and imagined paths of a few episodes, as data for the report to draw."""

import numpy as np
from numpy.typing import ArrayLike

from wmplan.core.episode import Episode
from wmplan.envs.task import Task
from wmplan.evaluation.context import Context
from wmplan.report.run_figures import PathPanel, Points

_SCENES, _CHANNELS = 6, 6  # always the first ones, so that none is cherry-picked
_SERIES_LENGTH = 200


def paths(context: Context) -> list[PathPanel]:
    """One panel for each episode on its scene or, without a scene, for each channel against time."""
    environment = context.environment
    episodes = context.held_out
    horizon = context.config.eval.horizon

    def rollouts(episode: Episode, length: int) -> dict[int, np.ndarray]:
        """For each starting row, the real observation there followed by the open-loop forecast."""
        rows = range(0, length, max(horizon // 2, 1))
        mean, _ = context.forecaster.observations(context.params, [(episode, row) for row in rows], horizon)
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
    if (env := environment.task_env) and env.task.sketch(episodes[0].rows.obs[0]):
        return [scene(env.task, episode) for episode in episodes[:_SCENES]]

    length = min(episodes[0].length, _SERIES_LENGTH)
    forecasts = rollouts(episodes[0], length)

    def series(row: int, values: np.ndarray) -> Points:
        return _listed(np.stack([row + np.arange(len(values)), values], -1))

    return [
        {
            "title": environment.channels[channel],
            "shapes": [],
            "real": series(0, episodes[0].rows.obs[: length + 1, channel]),
            "imagined": [series(row, path[:, channel]) for row, path in forecasts.items()],
            "collisions": [],
        }
        for channel in np.flatnonzero(context.moments.varies)[:_CHANNELS]
    ]


def _listed(points: ArrayLike) -> Points:
    return np.asarray(points, np.float64).tolist()
