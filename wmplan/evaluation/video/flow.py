"""Metrics from optical flow, with OpenCV's DIS instead of WorldArena's learned estimators."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from wmplan import metrics
from wmplan.evaluation.video.opencv import cv2

STATIC = 0.1213  # WorldArena's gate: a clip with this dynamic degree or less counts as static
_ERROR_FLOOR = 1e-3  # pixels; a perfectly consistent flow would divide by zero


class Motion(NamedTuple):
    dynamic_degree: float
    flow_score: float  # in pixels
    smoothness: float
    photometric: float  # before the gate

    @property
    def gate(self) -> float:
        """Scales the consistency metrics, on which a static clip would otherwise score best."""
        return self.dynamic_degree if self.dynamic_degree <= STATIC else 1.0


def motion(frames: np.ndarray) -> Motion:
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    estimator.setFinestScale(0 if min(frames.shape[1:3]) <= 128 else 1)
    grey = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames]
    side = min(grey[0].shape)
    threshold, crop = 6 * side / 256, round(15 * side / 480)  # WorldArena's frames are 480 high
    grid = np.stack(np.meshgrid(*map(np.arange, grey[0].shape[::-1])), -1).astype(np.float32)

    def flow(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.nan_to_num(estimator.calc(a, b, None))  # type: ignore[call-overload]

    def warped(image: np.ndarray, shift: np.ndarray, method: int) -> np.ndarray:
        return cv2.remap(image, grid + shift, None, method, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]

    degrees, speeds, errors, smooth = [], [], [], []
    for before, after in pairwise(grey):
        forward = flow(before, after)
        sizes = np.linalg.norm(forward, axis=-1).ravel()
        degrees.append(expit(5 * (np.sort(sizes)[-max(len(sizes) // 20, 1) :].mean() / threshold - 1)))
        speeds.append(sizes.mean())
        round_trip = forward + warped(flow(after, before), forward, cv2.INTER_NEAREST)
        errors.append(np.linalg.norm(round_trip[crop : -crop or None, crop : -crop or None], axis=-1).mean())
    # Smoothness compares every other frame with the interpolation of its neighbours.
    for i in range(0, len(frames) - 2, 2):
        first, middle, last = frames[i : i + 3].astype(np.float32)
        if (change := np.abs(last - first).mean()) >= 1:
            onward, back = flow(grey[i], grey[i + 2]), flow(grey[i + 2], grey[i])
            halfway = warped(first, back / 2, cv2.INTER_LINEAR) + warped(last, onward / 2, cv2.INTER_LINEAR)
            smooth.append(metrics.ssim(middle, halfway / 2, data_range=255) * np.log1p(change))
    photometric = 1 / max(float(np.mean(errors)), _ERROR_FLOOR)
    return Motion(float(np.mean(degrees)), float(np.mean(speeds)), float(np.mean(smooth or [0])), photometric)
