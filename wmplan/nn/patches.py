"""An image encoder and decoder that are quick on a CPU. Images are passed flat.

Each convolution has a stride as large as its kernel, which makes it one matrix product.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from wmplan.nn.layers import zero_linear

_PATCH = 4
_REACH = 3.0  # a keypoint's coordinates lie within this of the centre, so their spread is near 1


def to_patches(x: Float[Array, "n h w c"], side: int) -> Array:
    """Each side x side square becomes the channels of one position."""
    n, height, width, _ = x.shape
    squares = x.reshape(n, height // side, side, width // side, -1).swapaxes(2, 3)
    return squares.reshape(n, height // side, width // side, -1)


def from_patches(x: Float[Array, "n h w c"], side: int) -> Array:
    """The reverse of `to_patches`."""
    n, height, width, _ = x.shape
    return x.reshape(n, height, width, side, -1).swapaxes(2, 3).reshape(n, height * side, width * side, -1)


def _pixel_centres(size: int) -> np.ndarray:
    return (np.arange(size) - (size - 1) / 2) * 2 * _REACH / size


class KeypointEncoder(nnx.Module):
    """Finds points by a spatial softmax (Finn et al., 2016), and adds a dense code for everything else.

    Coordinates move as objects do, so their dynamics are far easier to learn than a dense code's.
    """

    def __init__(self, image: tuple[int, ...], depth: int, keypoints: int, rngs: nnx.Rngs) -> None:
        self.image, self.rows, self.columns = image, image[0] // _PATCH, image[1] // _PATCH
        self.patches = nnx.Linear(_PATCH**2 * image[2], depth, rngs=rngs)
        self.heat = nnx.Linear(depth, keypoints, use_bias=False, rngs=rngs)
        self.offsets = zero_linear(depth, 2, rngs)  # of the point within its patch
        self.leaning = nnx.Param(0.3 * rngs.normal((keypoints, 3)))  # a spatial prior for identical objects
        self.coarse = nnx.Linear(4 * depth, depth, rngs=rngs)
        self.code = nnx.Linear(self.rows * self.columns // 4 * depth, 2 * keypoints, rngs=rngs)

    @staticmethod
    def outputs(keypoints: int) -> int:
        return 4 * keypoints

    def __call__(self, flat: Float[Array, "*n pixels"]) -> Float[Array, "*n outputs"]:
        """Takes the difference from the mean image. Gives the coordinates, and then a code as long."""
        squares = to_patches(flat.reshape(-1, *self.image), _PATCH)
        maps = jax.nn.relu(self.patches(squares))
        x = maps.reshape(len(maps), self.rows * self.columns, -1)
        axes = (_pixel_centres(size) for size in (self.rows, self.columns))
        grid = np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, 2)
        positions = np.column_stack([grid, -np.linalg.norm(grid, axis=-1)])
        logits = 2 * self.heat(x).swapaxes(1, 2) + 2 * self.leaning[...] @ positions.T
        # A point on the background never moves, which is easy to predict and of no use.
        logits += 2 * jnp.log((squares**2).mean(-1) + 1e-3).reshape(len(x), 1, -1)
        attention = jax.nn.softmax(logits)  # [n keypoints patches]
        points = attention @ grid + 0.2 * jnp.tanh(self.offsets(attention @ x))
        code = jnp.tanh(self.code(jax.nn.relu(self.coarse(to_patches(maps, 2))).reshape(len(x), -1)) / 4)
        return jnp.concatenate([points.reshape(len(x), -1), code], -1).reshape(*flat.shape[:-1], -1)


class KeypointDecoder(nnx.Module):
    """Renders a background and a spot at each keypoint, which pulls the keypoints onto objects."""

    def __init__(
        self, inputs: int, image: tuple[int, ...], depth: int, keypoints: int, rngs: nnx.Rngs
    ) -> None:
        self.image, self.smallest = image, (image[0] // (2 * _PATCH), image[1] // (2 * _PATCH), depth)
        self.hidden = nnx.Linear(inputs, 8 * depth, rngs=rngs)
        self.spread = nnx.Linear(8 * depth, math.prod(self.smallest), rngs=rngs)
        self.finer = nnx.Linear(depth, 4 * depth, rngs=rngs)
        self.pixels = zero_linear(depth, _PATCH**2 * image[2], rngs)
        self.spots = zero_linear(8 * depth, keypoints * (image[2] + 1), rngs)  # colour and sharpness

    def __call__(self, features: Float[Array, "*n features"], points: Float[Array, "*n 2k"]) -> Array:
        hidden = jax.nn.silu(self.hidden(features.reshape(-1, features.shape[-1])))
        x = jax.nn.relu(self.spread(hidden)).reshape(-1, *self.smallest)
        rest = from_patches(self.pixels(jax.nn.relu(from_patches(self.finer(x), 2))), _PATCH)

        points = points.reshape(len(hidden), -1, 2)
        spots = self.spots(hidden).reshape(*points.shape[:2], -1)
        colours, sharpness = 4 * spots[..., 1:], 2 * jnp.exp(1.5 * jnp.tanh(spots[..., :1]))
        down, across = (
            jnp.exp(-((sharpness * (_pixel_centres(size) - points[..., axis, None])) ** 2))
            for axis, size in enumerate(self.image[:2])
        )
        rendered = jnp.einsum("nkh,nkwc->nhwc", down, across[..., None] * colours[:, :, None])
        return (rest + rendered).reshape(*features.shape[:-1], -1)
