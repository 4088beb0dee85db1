"""Similarity of images [..., height, width, channels], one value for each image.

`data_range` is the distance from black to white. Without it the scale is 0 to 255, and images that seem
to be on another scale are refused: a dark image on one scale looks like a bright one on another.
"""

import numpy as np
from numpy.typing import ArrayLike

from wmplan.metrics.arrays import matched

MAX_PSNR = 100.0  # dB. Identical images would give infinity, which no mean or JSON file survives.
_PEAK = 255.0
_UNIT_LIMIT = 2.0  # floats below this may be on the scale 0 to 1, allowing for a prediction's overshoot
_SIGMA, _WINDOW = 1.5, 11  # the Gaussian window of Wang et al. (2004), in pixels


def psnr(truth: ArrayLike, predicted: ArrayLike, *, data_range: float | None = None) -> np.ndarray:
    """Peak signal-to-noise ratio in dB, over all channels together, capped at MAX_PSNR."""
    truth, predicted = _images(truth, predicted, data_range)
    error = np.square((truth - predicted) / (data_range or _PEAK)).mean((-3, -2, -1))
    return -10 * np.log10(np.maximum(error, 10 ** (-MAX_PSNR / 10)))


def ssim(truth: ArrayLike, predicted: ArrayLike, *, data_range: float | None = None) -> np.ndarray:
    """Structural similarity as Wang et al. (2004) define it, averaged over channels."""
    from skimage.metrics import structural_similarity  # slow to import, and only pixel runs need it

    truth, predicted = _images(truth, predicted, data_range)
    height, width = truth.shape[-3:-1]
    if min(height, width) < _WINDOW:
        raise ValueError(f"SSIM needs images of at least {_WINDOW} x {_WINDOW}, not {height} x {width}.")
    values = np.empty(truth.shape[:-3])
    for index in np.ndindex(values.shape):
        values[index] = structural_similarity(
            truth[index],
            predicted[index],
            data_range=data_range or _PEAK,
            channel_axis=-1,
            gaussian_weights=True,
            sigma=_SIGMA,
            use_sample_covariance=False,
        )
    return values[()]


def _images(truth: ArrayLike, predicted: ArrayLike, data_range: float | None) -> list[np.ndarray]:
    images = matched(truth=truth, predicted=predicted)  # as floats, since uint8 differences wrap around
    if images[0].ndim < 3:
        raise ValueError(f"Images must have shape [..., height, width, channels], not {images[0].shape}.")
    if data_range is not None and not 0 < data_range < np.inf:
        raise ValueError(f"data_range must be positive and finite, not {data_range}.")
    for name, given, image in zip(("truth", "predicted"), (truth, predicted), images, strict=True):
        largest = np.abs(image).max()
        is_integer = np.asarray(given).dtype.kind in "iu"
        if is_integer and largest > (data_range or _PEAK):
            raise ValueError(
                f"{name} has integers up to {largest:g}, beyond the range {data_range or _PEAK:g}. Put both "
                "images on one scale, and pass it as data_range."
            )
        if data_range is None and not is_integer and 0 < largest < _UNIT_LIMIT:
            raise ValueError(
                f"{name} has no value above {largest:.3g}, so its scale is unclear. Pass data_range=1 if "
                "both images are on the scale 0 to 1, or data_range=255 if they are on the scale 0 to 255."
            )
    return images
