"""Clips, and the rule for a pair that differs in length or size."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wmplan.evaluation.video.opencv import cv2
from wmplan.evaluation.video.timing import Timing

MIN_FRAMES, MAX_FRAMES, MIN_SIDE = 3, 2000, 16


class Clip(NamedTuple):
    frames: np.ndarray  # [t h w 3] uint8
    depth: np.ndarray | None = None  # [t h w]
    clearance: np.ndarray | None = None  # [t] distance to the nearest obstacle; negative inside it
    timing: Timing | None = None  # None if the file states no times

    @property
    def id(self) -> str:
        """Identifies the clip on a rating page without revealing its source."""
        return "clip-" + hashlib.sha256(self.frames.tobytes()).hexdigest()[:12]

    def select(self, frames: slice | np.ndarray) -> "Clip":
        """The result has no timing."""
        depth = None if self.depth is None else self.depth[frames]
        clearance = None if self.clearance is None else self.clearance[frames]
        return Clip(self.frames[frames], depth, clearance)


class Pair(NamedTuple):
    name: str
    generated: Clip
    reference: Clip
    alternatives: Sequence[Clip] = ()  # generated from the same start under other actions


def resized(images: np.ndarray, height: int, width: int) -> np.ndarray:
    if images.shape[1:3] == (height, width):
        return images
    method = cv2.INTER_AREA if images.shape[1] > height else cv2.INTER_CUBIC
    return np.stack([cv2.resize(image, (width, height), interpolation=method) for image in images])


def aligned(pair: Pair) -> Pair:
    """Both are cut to the shorter, and the generated clip is resized to the reference."""
    length = min(len(pair.generated.frames), len(pair.reference.frames))
    size = pair.reference.frames.shape[1:3]

    def fitted(clip: Clip) -> Clip:
        cut = clip.select(slice(length))
        depth = None if cut.depth is None else resized(cut.depth, *size)
        return Clip(resized(cut.frames, *size), depth, cut.clearance)

    return Pair(pair.name, fitted(pair.generated), fitted(pair.reference), [*map(fitted, pair.alternatives)])
