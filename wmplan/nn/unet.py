"""A U-Net of depthwise-separable blocks, each modulated by a vector (FiLM)."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from wmplan.nn.layers import Hidden, zero_linear
from wmplan.nn.patches import from_patches, to_patches


def _depthwise(x: Float[Array, "n h w c"], kernel: Float[Array, "3 3 c"]) -> Float[Array, "n h w c"]:
    """A sum of shifted copies. XLA's own convolution has a slow gradient on a CPU."""
    padded, (height, width) = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), x.shape[1:3]
    shifted = (kernel[i, j] * padded[:, i : i + height, j : j + width] for i in range(3) for j in range(3))
    return sum(shifted, jnp.zeros(()))


class _Block(nnx.Module):
    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.kernel = nnx.Param(rngs.normal((3, 3, width)) / 3)
        self.modulation = zero_linear(width, 2 * width, rngs)
        self.hidden = Hidden(2 * width, width, rngs=rngs)
        self.out = zero_linear(width, width, rngs)

    def __call__(self, x: Float[Array, "n h w c"], condition: Float[Array, "n c"]) -> Array:
        scale, shift = jnp.split(self.modulation(condition)[:, None, None], 2, -1)
        hidden = self.hidden(jnp.concatenate([x, _depthwise(x, self.kernel[...])], -1))
        return x + self.out(jax.nn.relu(hidden * (1 + scale) + shift))


class UNet(nnx.Module):
    """Blocks on the way down, the coarser levels, and as many blocks on the way up.

    It starts as the identity. The input's sides are multiples of 2 ** (levels - 1).
    """

    def __init__(self, width: int, levels: int, blocks: int, rngs: nnx.Rngs) -> None:
        count = 2 * blocks if levels > 1 else blocks
        self.blocks = nnx.Dict({f"block{i}": _Block(width, rngs) for i in range(count)})
        self.coarser = UNet(width, levels - 1, blocks, rngs) if levels > 1 else None
        if levels > 1:
            self.down, self.up = Hidden(4 * width, width, rngs=rngs), zero_linear(width, 4 * width, rngs)

    def __call__(self, x: Float[Array, "n h w c"], condition: Float[Array, "n c"]) -> Float[Array, "n h w c"]:
        for i in range(len(self.blocks)):
            if self.coarser and i == len(self.blocks) // 2:
                x += from_patches(self.up(self.coarser(self.down(to_patches(x, 2)), condition)), 2)
            x = self.blocks[f"block{i}"](x, condition)
        return x
