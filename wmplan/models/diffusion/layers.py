"""The diffusion model's networks: the denoiser, and the heads that read frames."""

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from wmplan.models import heads
from wmplan.nn.kernel_prediction import NEIGHBOURS, posterior_mean
from wmplan.nn.layers import Hidden, Mlp, zero_linear
from wmplan.nn.patches import KeypointEncoder
from wmplan.nn.unet import UNet

if TYPE_CHECKING:
    from wmplan.models.diffusion.model import Diffusion

DATA = 0.5  # the spread that the preconditioning assumes for what the recent frames leave unknown
FINEST = 0.2  # the least noise level; a pixel may differ by about this from the colour that it copies


class Layers(nnx.Module):
    """Frames are flat, with one colour's plane after another."""

    def __init__(self, config: "Diffusion", rngs: nnx.Rngs) -> None:
        (*sides, colours), pixels, self.patch = config.spec.image, config.patch**2, config.patch
        self.grid = tuple(side // config.patch for side in sides)
        width, actions = config.width, config.context * config.spec.actions.size
        self.embed = nnx.Dict(
            {
                f"frame{i}": Hidden(colours * pixels, width, use_bias=False, rngs=rngs)
                for i in range(config.context + 1)
            }
        )
        self.position = nnx.Param(jnp.zeros((*self.grid, width)))
        self.condition = Hidden(actions + 3, width, rngs=rngs)
        self.unet = UNet(width, config.levels, config.blocks, rngs)
        self.added, self.odds = zero_linear(width, colours * pixels, rngs), zero_linear(width, pixels, rngs)
        self.kernel = zero_linear(width, NEIGHBOURS, rngs)
        self.encoder = KeypointEncoder(config.spec.image, config.cnn_depth, config.keypoints, rngs)
        features = config.context * KeypointEncoder.outputs(config.keypoints) + actions
        self.heads = Mlp(features, [config.head_hidden] * 2, heads.SIZE, rngs)

    def denoise(
        self,
        noisy: Float[Array, "n o"],
        level: Float[Array, " n"],
        frames: Float[Array, "n context o"],
        actions: Float[Array, "n context a"],
        corruption: Float[Array, " n"],
    ) -> Float[Array, "n o"]:
        """The last of `actions` leads to the noisy frame."""
        levels = jnp.stack([jnp.log(level) / 2, 1 / (1 + level), 5 * corruption], -1)
        condition = self.condition(jnp.concatenate([actions.reshape(len(noisy), -1), levels], -1))
        last, x = frames[:, -1], self.position[...]
        change = (noisy - last) / jnp.hypot(level[:, None], DATA)
        for i, frame in enumerate([*frames.swapaxes(0, 1), change]):
            x += self.embed[f"frame{i}"](self._patches(frame))
        x = self.unet(x, jax.nn.silu(condition))
        added, odds = self._planes(self.added(x)), self._planes(jnp.exp(3 * self.odds(x).clip(-5, 5)))
        kernel = jax.nn.softmax(3 * self.kernel(x))  # one for each patch
        priors = jnp.moveaxis(kernel, -1, 0)[:, :, None].repeat(self.patch, -1).repeat(self.patch, -2)
        last, noisy = last.reshape(added.shape), noisy.reshape(added.shape)
        clean = posterior_mean(last, last + added, priors, odds, noisy, level**2 + FINEST**2)
        return clean.reshape(len(clean), -1)

    def _patches(self, frames: Float[Array, "n o"]) -> Float[Array, "n rows columns size"]:
        split = frames.reshape(len(frames), -1, self.grid[0], self.patch, self.grid[1], self.patch)
        return split.transpose(0, 2, 4, 1, 3, 5).reshape(len(frames), *self.grid, -1)

    def _planes(self, patches: Float[Array, "n rows columns size"]) -> Float[Array, "n c h w"]:
        split = patches.reshape(*patches.shape[:3], -1, self.patch, self.patch).transpose(0, 3, 1, 4, 2, 5)
        return split.reshape(*split.shape[:2], *(self.patch * count for count in self.grid))

    def read(self, codes: Float[Array, "*n context code"], actions: Float[Array, "*n context a"]) -> Array:
        """The heads' outputs for the step that led to the last frame."""
        parts = codes[..., -1:, :], jnp.diff(codes, axis=-2), actions
        return self.heads(jnp.concatenate([x.reshape(*x.shape[:-2], -1) for x in parts], -1))
