"""A fixed summary of an image, from which a small network can learn with a few hundred examples."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

_COLOUR_AXES = np.vstack([np.eye(3) - 1 / 3, np.full(3, 1 / 3)])  # the three hues, and brightness
_COLOURS = np.vstack([_COLOUR_AXES, -_COLOUR_AXES]).astype(np.float32)
_REACH = 3.0  # coordinates lie within this of the centre, so their spread is near 1
_FAINT = 0.1  # a weight under this counts as an absent colour, whose moments are 0
SIZE = 6 * len(_COLOURS)


def image_moments(difference: Float[Array, "*n h w c"]) -> Float[Array, "*n size"]:
    """How much of each colour there is, its centroid and its covariance.

    `difference` is from the mean image, in units of 64 pixel values. The moments change smoothly as an
    object moves. Given pixels instead, a network memorises the places that it has seen.
    """
    *batch, height, width, _ = difference.shape
    difference = jnp.broadcast_to(difference, (*batch, height, width, 3))  # a grey image has one channel
    weights = (jax.nn.relu(difference @ _COLOURS.T) ** 2).reshape(*batch, -1, len(_COLOURS)).swapaxes(-1, -2)
    axes = (np.linspace(-_REACH, _REACH, size, dtype=np.float32) for size in (height, width))
    row, column = (grid.ravel() for grid in np.meshgrid(*axes, indexing="ij"))
    total = weights.sum(-1)
    terms = row, column, row * row, column * column, column * row
    with jax.default_matmul_precision("highest"):  # a variance is a small difference of these moments
        y, x, yy, xx, xy = (weights @ term / (total + _FAINT) for term in terms)
    return jnp.concatenate([jnp.log1p(total), y, x, yy - y * y, xx - x * x, xy - x * y], -1)
