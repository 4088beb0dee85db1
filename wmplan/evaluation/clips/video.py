"""Joins frames into an animated WebP, with the real ones on the left and the imagined on the right."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import UInt8
from PIL import Image, ImageDraw, ImageFont, WebPImagePlugin

from wmplan.report.canvas import RED

_TILE, _LABEL, _GAP = 256, 24, 4  # pixels
_FRAME_MS, _LAST_FRAME_MS = 160, 1200
_FORMAT = WebPImagePlugin.WebPImageFile.format  # imported, or Pillow would load all its plugins to find it
_FONT = ImageFont.load_default(15)


class Panel(NamedTuple):
    image: Image.Image
    label: str
    collision: bool  # real, or predicted


def enlarged(pixels: UInt8[np.ndarray, "h w c"]) -> Image.Image:
    height, width, channels = pixels.shape
    scale = _TILE / max(height, width)
    image = Image.fromarray(pixels[..., [0, 1, 2] if channels >= 3 else [0, 0, 0]])
    return image.resize(
        (max(round(scale * width), 1), max(round(scale * height), 1)), Image.Resampling.NEAREST
    )


def as_webp(frames: Sequence[Sequence[Panel]]) -> bytes:
    first, *rest = map(_sheet, frames)
    video, durations = io.BytesIO(), [_FRAME_MS] * len(rest) + [_LAST_FRAME_MS]
    first.save(video, _FORMAT, append_images=rest, save_all=True, duration=durations, quality=85, method=0)
    return video.getvalue()


def _sheet(panels: Sequence[Panel]) -> Image.Image:
    width, height = panels[0].image.size
    pitch = max(width, _TILE) + 2 * _GAP
    sheet = Image.new("RGB", (pitch * len(panels), _LABEL + height + _GAP), "#e5e7eb")
    draw = ImageDraw.Draw(sheet)
    for i, (image, label, collision) in enumerate(panels):
        if collision:
            draw.rectangle((pitch * i, 0, pitch * (i + 1) - 1, sheet.height), RED)
        sheet.paste(image, (pitch * i + _GAP, _LABEL))
        text = label + ": collision" * collision
        draw.text((pitch * i + 2 * _GAP, 3), text, "white" if collision else "black", _FONT)
    return sheet
