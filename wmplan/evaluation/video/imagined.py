"""The video metrics of a run: imagined rollouts as clips, against the episodes that they forecast."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from wmplan.core import progress
from wmplan.core.chunks import in_chunks
from wmplan.core.episode import Episode
from wmplan.core.errors import RunError
from wmplan.core.trees import tree_index
from wmplan.envs.pixels import Renderer
from wmplan.evaluation.axis import Context, NotApplicable
from wmplan.evaluation.video import scores
from wmplan.evaluation.video.clip import MIN_FRAMES, Clip, Pair
from wmplan.evaluation.video.options import NO_BACKBONE, VideoConfig
from wmplan.evaluation.video.results import ImaginedScores
from wmplan.runs.folder import RunFolder, replacing

_WARM_UP = 2  # steps that the model observes before it forecasts, since one frame shows no velocity
_SIDES = ("clips/generated", "clips/reference")

Render = Callable[[np.ndarray], Clip]  # from observations [t o]


def score_run(context: Context, config: VideoConfig) -> ImaginedScores | NotApplicable:
    """The clips are saved in the folder for results, if there is one."""
    image, env = context.environment.spec.image, context.environment.task_env
    if not (image or (env and env.is_invertible)):
        reason = "it needs a model of pixels, or a task that can draw a state from an observation"
        return {"not_applicable": reason}
    episodes = [episode for episode in context.held_out if episode.length >= _WARM_UP + MIN_FRAMES]
    if not (episodes := episodes[: config.clips]):
        return {"not_applicable": "no held-out episode is long enough"}
    folder = RunFolder(context.out) if context.out else None
    if folder:
        _make_room(folder, episodes)
    alternatives = 0 if config.backbone in NO_BACKBONE else min(2, len(episodes) - 1)
    with _renderer(context) as render, progress.bar("Scoring clips", len(episodes), context.quiet) as advance:
        pairs = _pairs(context, episodes, config.frames, render, alternatives)
        result = scores.score(_saved(pairs, folder) if folder else pairs, config, advance)
    return {**result, "drawn_from_states": not image}


@contextmanager
def _renderer(context: Context) -> Iterator[Render]:
    """Real and imagined states are rendered in the same way, so that only the forecast differs."""
    if image := context.environment.spec.image:
        yield lambda obs: Clip(obs.reshape(-1, *image).repeat(3 // image[2], -1))
        return
    env: Any = context.environment.task_env  # `state` is an optional part of a task
    size = context.config.env.image_size
    states = jax.jit(jax.vmap(lambda obs: (sim := env.task.state(obs), env.task.clearance(sim))))
    with closing(Renderer(env.model, size, "")) as renderer:

        def render(obs: np.ndarray) -> Clip:
            sims, clearance = in_chunks(states, obs, size=16)
            frames = np.stack([renderer.frame(tree_index(sims, t)) for t in range(len(obs))])
            clearance = clearance if np.isfinite(clearance).all() else None
            return Clip(frames.reshape(-1, size, size, 3), None, clearance)

        yield render


def _pairs(
    context: Context, episodes: Sequence[Episode], frames: int, render: Render, alternatives: int
) -> Iterator[Pair]:
    """Forecasts open loop under the real actions. Each alternative uses the actions of another episode."""
    for index, episode in enumerate(episodes):
        real, clips = episode.rows.obs[_WARM_UP + 1 :][:frames], []
        for offset in range(1 + alternatives):
            future = episodes[(index + offset) % len(episodes)].actions[_WARM_UP + 1 :]
            future = np.resize(future, (episode.length - _WARM_UP, future.shape[1]))
            changed = replace(episode, actions=np.concatenate([episode.actions[: _WARM_UP + 1], future]))
            forecast = context.forecaster.observations(context.params, [(changed, _WARM_UP)], frames)[0][0]
            if not np.isfinite(forecast).all():
                raise RunError("The model's forecast of the observation is NaN or infinite.")
            clips.append(render(forecast[: len(real)]))
        yield Pair(_name(episode), clips[0], render(real), clips[1:])


def _name(episode: Episode) -> str:
    return f"episode-{episode.index}"


def _make_room(folder: RunFolder, episodes: Sequence[Episode]) -> None:
    """The clips of an earlier evaluation are moved aside, so that the two sets do not mix."""
    earlier = []
    for side in _SIDES:
        clips = RunFolder(folder.path / side).created()
        clips.check(*(f"{_name(episode)}.npz" for episode in episodes))
        earlier += [f"{side}/{name}" for name in clips.written("episode-*.npz")]
    folder.keep_earlier(*earlier)


def _saved(pairs: Iterator[Pair], folder: RunFolder) -> Iterator[Pair]:
    for pair in pairs:
        for side, clip in zip(_SIDES, (pair.generated, pair.reference), strict=True):
            arrays = {name: array for name, array in clip._asdict().items() if array is not None}
            with replacing(folder.path / side / f"{pair.name}.npz") as partial:
                np.savez_compressed(partial, **arrays)
        yield pair
