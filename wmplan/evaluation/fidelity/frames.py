"""Real and imagined frames side by side."""

import io

import numpy as np
from PIL import Image, ImageDraw

from wmplan.core.chunks import padded
from wmplan.evaluation.context import Context

_EPISODES = 6  # always the first ones, so that none is cherry-picked
_CONTEXT = 4  # steps that the model observes first, since one frame shows no velocity
_TILE, _MARGIN, _FRAME_MS = 128, 48, 200


def rollout_video(context: Context) -> bytes:
    """A WebP with a column for each episode: the real frames, the imagined ones, and the error."""
    horizon = context.config.eval.horizon
    starts = [(episode, min(_CONTEXT, episode.length - 1)) for episode in context.held_out[:_EPISODES]]
    remaining = [episode.length - row for episode, row in starts]
    forecasts, _ = context.forecaster.observations(context.params, starts, horizon)
    length, columns = min(horizon, max(remaining)), []
    for (episode, row), forecast, steps in zip(starts, forecasts, remaining, strict=True):
        # An episode that has ended holds its last frame.
        real, imagined = padded(episode.rows.obs[row + 1 :], length), padded(forecast[:steps], length)
        error = np.abs(real.astype(int) - imagined).astype(np.uint8)
        columns.append(np.stack([real, imagined, error], 1).reshape(length, 3, *context.forecaster.image))
    frames = [_sheet(tiles, step + 1) for step, tiles in enumerate(np.stack(columns, 2))]
    video = io.BytesIO()
    frames[0].save(video, "webp", append_images=frames[1:], save_all=True, duration=_FRAME_MS, lossless=True)
    return video.getvalue()


def _sheet(tiles: np.ndarray, step: int) -> Image.Image:
    """`tiles` is [3 episodes h w c]."""
    pitch = _TILE + 2
    sheet = Image.new("RGB", (_MARGIN + pitch * tiles.shape[1], 3 * pitch), "gainsboro")
    for row, column in np.ndindex(tiles.shape[:2]):
        rgb = np.broadcast_to(tiles[row, column], (*tiles.shape[2:4], 3))
        tile = Image.fromarray(rgb).resize((_TILE, _TILE), Image.Resampling.NEAREST)
        sheet.paste(tile, (_MARGIN + pitch * column, 1 + pitch * row))
    draw = ImageDraw.Draw(sheet)
    for row, label in enumerate(["real", f"model\nstep {step}", "error"]):
        draw.text((4, pitch * row + _TILE // 2 - 8), label, "black")
    return sheet
