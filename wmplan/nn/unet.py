"""A U-Net on patches of an image, whose blocks are modulated by a vector (FiLM)."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from wmplan.nn.layers import Hidden, zero_linear
from wmplan.nn.patches import from_patches, to_patches


def _neighbourhoods(x: Float[Array, "n h w c"]) -> Float[Array, "n h w 9*c"]:
    """Makes a 3 x 3 convolution one matrix product. XLA's own has a slow gradient on a CPU."""
    padded, (height, width) = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), x.shape[1:3]
    return jnp.concatenate([padded[:, i : i + height, j : j + width] for i in range(3) for j in range(3)], -1)


class _Block(nnx.Module):
    def __init__(self, width: int, condition: int, rngs: nnx.Rngs) -> None:
        self.modulation = zero_linear(condition, 2 * width, rngs)
        self.spatial = Hidden(9 * width, width, rngs=rngs)
        self.out = zero_linear(width, width, rngs)

    def __call__(self, x: Float[Array, "n h w c"], condition: Float[Array, "n d"]) -> Array:
        scale, shift = jnp.split(self.modulation(condition)[:, None, None], 2, -1)
        return x + self.out(jax.nn.silu(self.spatial(_neighbourhoods(x)) * (1 + scale) + shift))


class _Level(nnx.Module):
    """Blocks on the way down, the coarser levels, and as many blocks on the way up."""

    def __init__(self, width: int, levels: int, blocks: int, condition: int, rngs: nnx.Rngs) -> None:
        count = 2 * blocks if levels > 1 else blocks
        self.blocks = nnx.Dict({f"block{i}": _Block(width, condition, rngs) for i in range(count)})
        self.coarser = _Level(width, levels - 1, blocks, condition, rngs) if levels > 1 else None
        if levels > 1:
            self.down, self.up = Hidden(4 * width, width, rngs=rngs), zero_linear(width, 4 * width, rngs)

    def __call__(self, x: Array, condition: Array) -> Array:
        for i in range(len(self.blocks)):
            if self.coarser and i == len(self.blocks) // 2:
                x += from_patches(self.up(self.coarser(self.down(to_patches(x, 2)), condition)), 2)
            x = self.blocks[f"block{i}"](x, condition)
        return x


class UNet(nnx.Module):
    """Its output starts at zero. The image's sides are multiples of `patch` times 2 ** (levels - 1)."""

    def __init__(
        self,
        inputs: tuple[int, int, int],
        outputs: int,
        condition: int,
        *,
        patch: int,
        width: int,
        levels: int,
        blocks: int,
        rngs: nnx.Rngs,
    ) -> None:
        self.patch = patch
        self.embed = Hidden(patch**2 * inputs[2], width, rngs=rngs)
        self.position = nnx.Param(jnp.zeros((inputs[0] // patch, inputs[1] // patch, width)))
        self.condition = Hidden(condition, width, rngs=rngs)
        self.levels = _Level(width, levels, blocks, width, rngs)
        self.out = zero_linear(width, patch**2 * outputs, rngs)

    def __call__(self, images: Float[Array, "n h w c"], condition: Float[Array, "n d"]) -> Array:
        x = self.embed(to_patches(images, self.patch)) + self.position[...]
        return from_patches(self.out(self.levels(x, jax.nn.silu(self.condition(condition)))), self.patch)
