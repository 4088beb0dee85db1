"""Metrics of a clip's layout against its reference. Each is None where it cannot be measured."""

import numpy as np

from wmplan import metrics

_STILL = 12  # a pixel is static if it varies by at most this many of 255 levels
_LEAST_BACKGROUND = 0.05  # the share of pixels that must be static
_CLOSEST = 1e-3  # of the frame's side; identical paths would divide by zero
PENETRATION = 0.05  # in the clearance's units; MuJoCo's soft contacts go about this deep


def background(generated: np.ndarray, reference: np.ndarray) -> float | None:
    """1 less the mean absolute error, as a share of 255, on the reference's static pixels."""
    still = np.ptp(reference, axis=0).max(-1) <= _STILL
    if still.mean() < _LEAST_BACKGROUND:
        return None
    errors = [
        np.abs(a[still].astype(np.int16) - b[still]).mean() for a, b in zip(generated, reference, strict=True)
    ]
    return 1 - float(np.mean(errors)) / 255


def _moving_colour(reference: np.ndarray) -> np.ndarray | None:
    sample = reference[:: -(-len(reference) // 16)].astype(np.float32)
    deviation = np.linalg.norm(sample - np.median(sample, 0), axis=-1)
    if deviation.max() <= _STILL:
        return None
    # Where a slow object lingers, the floor differs from the median frame. So rare colours are preferred.
    rarity = np.linalg.norm(sample - np.median(sample.reshape(-1, 3), 0), axis=-1) * (
        deviation > deviation.max() / 2
    )
    colours = sample[rarity >= 0.8 * rarity.max()]
    return colours[np.linalg.norm(colours - np.median(colours, 0), axis=-1).argmin()]


def _track(frames: np.ndarray, colour: np.ndarray, tolerance: float) -> np.ndarray | None:
    """[t 2] the centre of the pixels near the colour, in [0, 1]. Gaps are filled linearly, and ends held."""
    masks = (np.linalg.norm(frame - colour, axis=-1) <= tolerance for frame in frames)
    centres = {t: np.argwhere(mask).mean(0) / mask.shape for t, mask in enumerate(masks) if mask.any()}
    if len(centres) < 0.1 * len(frames):
        return None
    return np.stack(
        [np.interp(range(len(frames)), list(centres), x) for x in np.array([*centres.values()]).T], 1
    )


def trajectory(generated: np.ndarray, reference: np.ndarray, colour: str) -> float | None:
    """1 over the mean distance between the time-warped paths, or 0 if the generated clip lacks the object."""
    wanted = np.array([*bytes.fromhex(colour[1:])], np.float32) if colour else _moving_colour(reference)
    if wanted is None:
        return None
    tolerance = max(0.3 * float(np.linalg.norm(wanted - np.median(reference[0].reshape(-1, 3), 0))), _STILL)
    path, truth = (_track(frames, wanted, tolerance) for frames in (generated, reference))
    if truth is None:
        return None
    return 0.0 if path is None else 1 / max(metrics.warped_distance(path, truth), _CLOSEST)


def depth_error(predicted: np.ndarray | None, truth: np.ndarray | None) -> float | None:
    """The mean relative error, after scaling the prediction's median to the truth's."""
    if predicted is None or truth is None or not (known := truth > 1e-3).any():
        return None
    scale = np.median(truth[known]) / max(float(np.median(predicted[known])), 1e-6)
    return float((np.abs(scale * predicted[known] - truth[known]) / (truth[known] + 1e-6)).mean())


def penetration_rate(clearance: np.ndarray | None) -> float | None:
    return None if clearance is None else float((clearance < -PENETRATION).mean())
