"""Draws a task's `sketch` as frames. Unlike MuJoCo's renderer, this is fast and needs no OpenGL."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageDraw

from wmplan.envs.task import Shape, Task
from wmplan.report.canvas import BLUE, GREEN, ORANGE
from wmplan.report.run_figures import ROLE_COLOURS

_WIDTH, _LEAST_HEIGHT, _MARGIN = 280, 70, 8  # pixels
_SMOOTHING = 2  # Pillow does not antialias, so a frame is drawn larger and then reduced


class Sketcher:
    """All frames share one view, which holds the real path and the real scenes."""

    def __init__(self, task: Task, real: Float[np.ndarray, "t o"]) -> None:
        self._task = task
        shapes = [*task.sketch(real[0]), *task.sketch(real[-1]), Shape("", task.trace(real), 0)]
        points = np.concatenate(
            [np.asarray(shape.points) + sign * shape.radius for shape in shapes for sign in (-1, 1)]
        )
        low, high = points.min(0), points.max(0)
        self._centre = (low + high) / 2
        self._scale = _SMOOTHING * (_WIDTH - 2 * _MARGIN) / max((high - low).max(), 1e-9)
        height = round((high - low)[1] * self._scale / _SMOOTHING) + 2 * _MARGIN
        self._size = _SMOOTHING * _WIDTH, _SMOOTHING * max(height, _LEAST_HEIGHT)

    def frame(self, path: Float[np.ndarray, "t o"], imagined: bool) -> Image.Image:
        """The scene at the last observation, with the path that led there."""
        image = Image.new("RGB", self._size, "white")
        if np.isfinite(path).all():
            draw = ImageDraw.Draw(image)
            for role, points, radius in sorted(self._task.sketch(path[-1]), key=lambda s: s.role == "robot"):
                self._stroke(draw, points, radius * self._scale, ROLE_COLOURS.get(role, GREEN))
            draw.line(self._pixels(self._task.trace(path)), ORANGE if imagined else BLUE, 2 * _SMOOTHING)
        return image.reduce(_SMOOTHING)

    def _pixels(self, points: Float[np.ndarray, "n 2"]) -> Sequence[tuple[float, float]]:
        placed = (np.asarray(points, float) - self._centre) * [self._scale, -self._scale]
        far = 10 * max(self._size)  # a rollout that diverges must not overflow Pillow's integers
        return list(map(tuple, (placed.clip(-far, far) + np.divide(self._size, 2)).tolist()))

    def _stroke(self, draw: ImageDraw.ImageDraw, points: np.ndarray, radius: float, colour: str) -> None:
        pixels, radius = self._pixels(points), float(radius)
        draw.line(pixels, colour, round(2 * radius))
        for x, y in pixels:
            draw.ellipse((x - radius, y - radius, x + radius, y + radius), colour)
