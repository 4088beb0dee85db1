"""Real and imagined paths to a few goals. A linear fit reads the true state from what the model imagines."""

import base64
import io
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image

from wmplan.core.episode import Episode
from wmplan.envs.goals.envs import GoalEnvs
from wmplan.evaluation.context import Context
from wmplan.evaluation.goals.results import GoalPath
from wmplan.report.run_figures import Points
from wmplan.rollout.host import step_repeatedly

_SHOWN = 4  # always the first ones, so that none is cherry-picked
_FITTED = 16  # further episodes, to which the readout is fitted
_ROLLOUTS = 6  # at most, along an episode
_RIDGE = 1e-4  # as a share of the largest variance

States = Float[np.ndarray, "rows channels"]


class Paths(NamedTuple):
    paths: list[GoalPath]
    readout_error: float | None


def goal_paths(context: Context, envs: GoalEnvs) -> Paths:
    episodes = context.rollouts.episodes[: _SHOWN + _FITTED]
    played = [_true_states(context, envs, episode) for episode in episodes]
    states = [own for own, _ in played]
    encode = _encoder(context)
    read = None
    if encode and len(episodes) > _SHOWN:
        latents = list(map(encode, episodes))
        read = _readout(np.concatenate(latents[_SHOWN:]), np.concatenate(states[_SHOWN:]))
        missed = read(np.concatenate(latents[:_SHOWN])) - np.concatenate(states[:_SHOWN])
    paths: list[GoalPath] = []
    for episode, (real, goal) in zip(episodes[:_SHOWN], played, strict=False):
        assert episode.goal
        imagined = _imagined(context, episode, real, read) if read else {}
        paths.append(
            {
                "episode": episode.index,
                "kind": episode.goal.kind,
                "reached": bool((episode.rows.success == 1).any()),
                "goal": _in_a_plane(episode.length, goal[None])[0],
                "real": _in_a_plane(0, real),
                "imagined": [_in_a_plane(row, path) for row, path in imagined.items()],
                "images": _as_pngs(context, [episode.rows.obs[0], episode.goal.obs]),
            }
        )
    return Paths(paths, float(np.linalg.norm(missed, axis=-1).mean()) if read else None)


def _true_states(context: Context, envs: GoalEnvs, episode: Episode) -> tuple[States, np.ndarray]:
    """Along the episode, which is played again, and of its goal."""
    channels = envs.world.criterion.channels
    envs.reset(0, episode.seed)
    states = [envs.world.state(0)]
    for action in episode.actions[1:]:
        step_repeatedly(envs, [action], {0: context.config.env.action_repeat}, with_images=False)
        states.append(envs.world.state(0))
    context.env_steps += episode.env_steps
    return np.stack(states)[:, channels], envs.goal_state(0)[channels]


def _encoder(context: Context) -> Callable[[Episode], np.ndarray] | None:
    """To the space in which the model forecasts."""
    if encode := context.forecaster.encode:
        return lambda episode: encode(context.params, episode.rows.obs)
    return (lambda episode: episode.rows.obs) if context.forecaster.decodes else None


def _readout(latents: Float[np.ndarray, "n z"], states: States) -> Callable[[np.ndarray], States]:
    mean = latents.mean(0, np.float64)
    left, values, right = np.linalg.svd(latents - mean, full_matrices=False)
    gains = values / (values**2 + _RIDGE * values[0] ** 2 + 1e-30)
    weights = right.T @ (gains[:, None] * (left.T @ (states - states.mean(0))))
    return lambda own: (own - mean) @ weights + states.mean(0)


def _imagined(
    context: Context, episode: Episode, real: States, read: Callable[[np.ndarray], States]
) -> dict[int, States]:
    """By starting row, open loop under the real actions."""
    horizon = context.config.eval.horizon
    rows = range(0, episode.length, max(horizon, -(-episode.length // _ROLLOUTS)))
    forecaster = context.forecaster
    forecast = forecaster.observations if forecaster.decodes else forecaster.latents
    mean, _ = forecast(context.params, [(episode, row) for row in rows], horizon)
    return {row: np.vstack([real[row], read(mean[i, : episode.length - row])]) for i, row in enumerate(rows)}


def _in_a_plane(first_row: int, states: States) -> Points:
    """The last two channels, which are an object's where a state lists it after the agent."""
    with_time = np.column_stack([first_row + np.arange(len(states)), states])
    return with_time[:, -2:].astype(np.float64).round(4).tolist()


def _as_pngs(context: Context, frames: Sequence[np.ndarray]) -> list[str]:
    shape = context.environment.spec.image
    pngs = []
    for frame in frames if shape else ():
        rgb = np.broadcast_to(frame.reshape(shape)[..., :3], (*shape[:2], 3))
        Image.fromarray(rgb).save(file := io.BytesIO(), "png")
        pngs.append(base64.b64encode(file.getvalue()).decode())
    return pngs
