"""Likeness of images [..., height, width, channels] on the 0-255 scale, one value for each image."""

import numpy as np
from numpy.typing import ArrayLike

from wmplan.metrics.arrays import matched

MAX_PSNR = 100.0  # dB. Identical images would give infinity, which no mean or JSON file survives.
_PEAK = 255.0
_SIGMA, _WINDOW = 1.5, 11  # the Gaussian window of Wang et al. (2004), in pixels


def psnr(truth: ArrayLike, predicted: ArrayLike) -> np.ndarray:
    """Peak signal-to-noise ratio in dB, over all channels together, capped at MAX_PSNR."""
    truth, predicted = _images(truth, predicted)
    error = np.square((truth - predicted) / _PEAK).mean((-3, -2, -1))
    return -10 * np.log10(np.maximum(error, 10 ** (-MAX_PSNR / 10)))


def ssim(truth: ArrayLike, predicted: ArrayLike) -> np.ndarray:
    """Structural similarity as Wang et al. (2004) define it, averaged over channels."""
    from skimage.metrics import structural_similarity  # slow to import, and only pixel runs need it

    truth, predicted = _images(truth, predicted)
    height, width = truth.shape[-3:-1]
    if min(height, width) < _WINDOW:
        raise ValueError(f"SSIM needs images of at least {_WINDOW} x {_WINDOW}, not {height} x {width}.")
    values = np.empty(truth.shape[:-3])
    for index in np.ndindex(values.shape):
        values[index] = structural_similarity(
            truth[index],
            predicted[index],
            data_range=_PEAK,
            channel_axis=-1,
            gaussian_weights=True,
            sigma=_SIGMA,
            use_sample_covariance=False,
        )
    return values[()]


def _images(truth: ArrayLike, predicted: ArrayLike) -> list[np.ndarray]:
    images = matched(truth=truth, predicted=predicted)  # as floats, since uint8 differences wrap around
    if images[0].ndim < 3:
        raise ValueError(f"Images must have shape [..., height, width, channels], not {images[0].shape}.")
    return images
