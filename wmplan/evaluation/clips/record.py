"""Writes clips.json and its videos."""

from functools import cached_property

import numpy as np
from PIL import Image

from wmplan.envs.environment import Environment
from wmplan.evaluation.clips import rendered, video
from wmplan.evaluation.clips.imagined import MAX_CHANNELS, Imagined, imagine, rollout_horizon, traces
from wmplan.evaluation.clips.selection import Excerpt, select
from wmplan.evaluation.clips.sketches import Sketcher
from wmplan.evaluation.clips.video import Panel
from wmplan.evaluation.context import Context
from wmplan.evaluation.timidity import WARNING
from wmplan.report.clips import FILE, Clip, SavedClips, video_name
from wmplan.runs.folder import FORMAT, RunFolder, write_bytes

_MAX_STEPS, _MAX_IMAGE_STEPS = 120, 40  # of an episode; forecasting images is slow
_MAX_FRAMES = 40


def write_clips(folder: RunFolder, context: Context, acted: bool) -> None:
    """Without `acted` there is no agent to show."""
    folder.keep_earlier(*folder.written("clip-*.webp"))
    limit = _MAX_IMAGE_STEPS if context.environment.spec.image else _MAX_STEPS
    excerpts = select(context.rollouts, limit) if acted else []
    videos = _Videos(context)
    clips = list[Clip]()
    for index, excerpt in enumerate(excerpts):
        imagined = imagine(context, excerpt)
        if content := videos.of(excerpt, imagined):
            write_bytes(folder.path / video_name(index), content)
        collisions = np.flatnonzero(excerpt.episode.rows.cost[excerpt.rows] == 1) + excerpt.start + 1
        has_collisions = context.rollouts.rows[0]["collision"] is not None
        clips.append(
            {
                "title": excerpt.title,
                "caption": excerpt.caption,
                "episode": excerpt.episode.index,
                "first_step": excerpt.start + 1,
                "collisions": collisions.tolist(),
                "video": bool(content),
                "traces": traces(context, excerpt, imagined, has_collisions),
            }
        )
    saved: SavedClips = {"format": FORMAT, "note": _note(context) if clips else "", "clips": clips}
    folder.write_json(FILE, saved)


def _note(context: Context) -> str:
    kept, played = len(context.rollouts.episodes), len(context.rollouts.rows)
    note = (
        f"Chosen by rule from {f'{kept} of the ' * (kept < played)}{played} test episodes. The model "
        "imagines open loop under the real actions, and starts again from the real history every "
        f"{rollout_horizon(context)} steps."
    )
    if not context.environment.spec.image and context.moments.varies.sum() > MAX_CHANNELS:
        note += f" The traces are of the {MAX_CHANNELS} channels with the largest error."
    return note


class _Videos:
    """Draws an excerpt in the best way that the env allows."""

    def __init__(self, context: Context) -> None:
        self._context = context

    @cached_property
    def _renderer(self) -> Environment | None:
        return rendered.with_renderer(self._context)

    def of(self, excerpt: Excerpt, imagined: Imagined) -> bytes | None:
        collided, expected = excerpt.episode.rows.cost[excerpt.rows] == 1, imagined.chance >= WARNING
        # Each frame stands for a few steps, and is marked if any of them had a collision.
        groups = np.array_split(np.arange(len(collided)), min(len(collided), _MAX_FRAMES))
        real, forecast = self._frames(excerpt, imagined, [int(group[-1]) for group in groups])
        frames = []
        for i, (group, image) in enumerate(zip(groups, real, strict=False)):
            step, ahead = excerpt.start + 1 + group[-1], group[-1] % imagined.horizon + 1
            frames.append([Panel(image, f"real, step {step}", bool(collided[group].any()))])
            if forecast:
                frames[-1].append(Panel(forecast[i], f"imagined, {ahead} ahead", bool(expected[group].any())))
        return video.as_webp(frames) if frames else None

    def _frames(
        self, excerpt: Excerpt, imagined: Imagined, shown: list[int]
    ) -> tuple[list[Image.Image], list[Image.Image]]:
        """Real and imagined, at the places `shown` in the excerpt. Either is empty if it cannot be drawn."""
        environment = self._context.environment
        obs = excerpt.episode.rows.obs[excerpt.start : excerpt.end + 1]
        if shape := environment.spec.image:
            real, forecast = (
                [video.enlarged(x[t].reshape(shape)) for t in shown] for x in (obs[1:], imagined.obs)
            )
            return real, forecast
        if environment.task_env and environment.task_env.task.sketch(obs[0]):
            sketcher = Sketcher(environment.task_env.task, obs)
            starts = [t - t % imagined.horizon for t in shown]
            paths = [np.vstack([obs[s], imagined.obs[s : t + 1]]) for s, t in zip(starts, shown, strict=True)]
            real = [sketcher.frame(obs[: t + 2], imagined=False) for t in shown]
            return real, [sketcher.frame(path, imagined=True) for path in paths]
        if self._renderer is None:
            return [], []
        rows = [excerpt.start + 1 + t for t in shown]
        return rendered.replayed_frames(self._context, self._renderer, excerpt, rows), []
