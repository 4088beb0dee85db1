"""DreamerV3's image encoder and decoder. Images are passed flat, and their sides are multiples of 16."""

import math
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from wmplan.nn.layers import Lowerable
from wmplan.nn.normed import Activation, BlockLinear, Chain, NormedMlp, initialiser

_WIDTHS = 2, 3, 4, 4  # channels of each level, as multiples of the depth


class _HiddenConv(nnx.Conv, Lowerable):
    def __call__(self, inputs: Array, *rest: Any, **options: Any) -> Array:
        return super().__call__(inputs, *rest, **options).astype(jnp.float32)


def _convolution(inputs: int, outputs: int, rngs: nnx.Rngs) -> nnx.Conv:
    return _HiddenConv(inputs, outputs, (5, 5), kernel_init=initialiser(), rngs=rngs)


def _smallest(image: tuple[int, ...], depth: int) -> tuple[int, int, int]:
    return image[0] // 16, image[1] // 16, _WIDTHS[-1] * depth


class _Halve(nnx.Module):
    def __call__(self, x: Float[Array, "*n h w c"]) -> Array:
        *batch, height, width, channels = x.shape
        return x.reshape(*batch, height // 2, 2, width // 2, 2, channels).max((-4, -2))


class _Double(nnx.Module):
    def __call__(self, x: Float[Array, "*n h w c"]) -> Array:
        return x.repeat(2, -3).repeat(2, -2)


class ConvEncoder(nnx.Module):
    def __init__(self, image: tuple[int, ...], depth: int, rngs: nnx.Rngs) -> None:
        self.image, self.outputs = image, math.prod(_smallest(image, depth))
        modules: list[nnx.Module] = []
        for inputs, outputs in pairwise([image[-1], *(width * depth for width in _WIDTHS)]):
            modules += [_convolution(inputs, outputs, rngs), _Halve(), Activation(outputs, rngs)]
        self.stages = Chain(modules)

    def __call__(self, flat: Float[Array, "*n pixels"]) -> Float[Array, "*n outputs"]:
        return self.stages(flat.reshape(-1, *self.image)).reshape(*flat.shape[:-1], -1)


class ConvDecoder(nnx.Module):
    """From a deterministic and a stochastic state, side by side, to pixels in [0, 1]."""

    def __init__(
        self,
        inputs: tuple[int, int],
        image: tuple[int, ...],
        depth: int,
        units: int,
        blocks: int,
        rngs: nnx.Rngs,
    ) -> None:
        self.deter, self.smallest = inputs[0], _smallest(image, depth)
        size = math.prod(self.smallest)
        self.blocks = math.gcd(blocks, self.smallest[-1])
        self.from_deter = BlockLinear(inputs[0], size, self.blocks, rngs)
        self.from_stoch = NormedMlp(inputs[1], 2 * units, 1, size, rngs)
        modules: list[nnx.Module] = []
        for before, after in pairwise([*(width * depth for width in reversed(_WIDTHS)), image[-1]]):
            modules += [Activation(before, rngs), _Double(), _convolution(before, after, rngs)]
        self.stages = Chain(modules)

    def __call__(self, features: Float[Array, "*n features"]) -> Float[Array, "*n pixels"]:
        deter, stoch = jnp.split(features.reshape(-1, features.shape[-1]), [self.deter], -1)
        # Each block fills some channels at every position.
        by_block = self.from_deter(deter).reshape(len(deter), self.blocks, *self.smallest[:2], -1)
        x = jnp.moveaxis(by_block, 1, 3).reshape(-1, *self.smallest)
        x += self.from_stoch(stoch).reshape(x.shape)
        return jax.nn.sigmoid(self.stages(x)).reshape(*features.shape[:-1], -1)
