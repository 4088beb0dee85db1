"""Metrics that compare what is where in a clip and its reference. None means that one cannot be taken."""

import numpy as np

from wmplan import metrics

_STILL, _LEAST_BACKGROUND = 12, 0.05  # levels of 255 within which a pixel stands still; share of pixels
_CLOSEST = 1e-3  # of the frame's side; identical paths would divide by zero
PENETRATION = 0.05  # in the clearance's units; MuJoCo's soft contacts go about this deep


def background(generated: np.ndarray, reference: np.ndarray) -> float | None:
    """1 less the mean error, of 255, where the reference stands still."""
    still = np.ptp(reference, axis=0).max(-1) <= _STILL
    if still.mean() < _LEAST_BACKGROUND:
        return None
    errors = [
        np.abs(a[still].astype(np.int16) - b[still]).mean() for a, b in zip(generated, reference, strict=True)
    ]
    return 1 - float(np.mean(errors)) / 255


def _moving_colour(reference: np.ndarray) -> np.ndarray | None:
    some = reference[:: -(-len(reference) // 16)].astype(np.float32)
    away = np.linalg.norm(some - np.median(some, 0), axis=-1)
    if away.max() <= _STILL:
        return None
    # Where a slow thing lingers, the floor stands out at times, so common colours are passed over.
    rarity = np.linalg.norm(some - np.median(some.reshape(-1, 3), 0), axis=-1) * (away > away.max() / 2)
    colours = some[rarity >= 0.8 * rarity.max()]
    return colours[np.linalg.norm(colours - np.median(colours, 0), axis=-1).argmin()]


def _track(frames: np.ndarray, colour: np.ndarray, reach: float) -> np.ndarray | None:
    """[t 2] the centre of the pixels near the colour, in [0, 1]. Gaps are filled linearly, and ends held."""
    masks = (np.linalg.norm(frame - colour, axis=-1) <= reach for frame in frames)
    seen = {t: np.argwhere(mask).mean(0) / mask.shape for t, mask in enumerate(masks) if mask.any()}
    if len(seen) < 0.1 * len(frames):
        return None
    return np.stack([np.interp(range(len(frames)), list(seen), x) for x in np.array([*seen.values()]).T], 1)


def trajectory(generated: np.ndarray, reference: np.ndarray, colour: str) -> float | None:
    """1 over the mean distance of the warped paths; 0 if the generated clip lacks the thing."""
    wanted = np.array([*bytes.fromhex(colour[1:])], np.float32) if colour else _moving_colour(reference)
    if wanted is None:
        return None
    reach = max(0.3 * float(np.linalg.norm(wanted - np.median(reference[0].reshape(-1, 3), 0))), _STILL)
    path, truth = (_track(frames, wanted, reach) for frames in (generated, reference))
    if truth is None:
        return None
    return 0.0 if path is None else 1 / max(metrics.warped_distance(path, truth), _CLOSEST)


def depth_error(predicted: np.ndarray | None, truth: np.ndarray | None) -> float | None:
    """Relative, after scaling the prediction's median to the truth's."""
    if predicted is None or truth is None or not (known := truth > 1e-3).any():
        return None
    scale = np.median(truth[known]) / max(float(np.median(predicted[known])), 1e-6)
    return float((np.abs(scale * predicted[known] - truth[known]) / (truth[known] + 1e-6)).mean())


def penetration_rate(clearance: np.ndarray | None) -> float | None:
    return None if clearance is None else float((clearance < -PENETRATION).mean())
