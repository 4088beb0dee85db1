"""A video model that denoises the next frame, given recent frames and actions.

The noise levels and the sampler are EDM's (Karras et al., 2022), as in DIAMOND (Alonso et al., 2024). As in
GameNGen (Valevski et al., 2024), the recent frames are corrupted in training, so that rollouts drift less.
"""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float
from msgspec import Meta

from wmplan.core.episode import Batch
from wmplan.core.errors import InputError
from wmplan.core.history import History
from wmplan.core.options import Count, NonNegative, Rule
from wmplan.core.protocols import Outcome, Params, Scales
from wmplan.core.spec import Spec
from wmplan.models import heads, recurrent
from wmplan.models.base import NetworkModel
from wmplan.nn.kernel_prediction import NEIGHBOURS, posterior_mean
from wmplan.nn.layers import Hidden, Mlp, Network, zero_linear
from wmplan.nn.patches import KeypointEncoder
from wmplan.nn.unet import UNet

_DATA = 0.5  # the spread that the preconditioning assumes for what the recent frames leave unknown
_FINEST = 0.2  # the least noise level; a pixel may differ by about this from the colour that it copies
_UNIT = 64.0  # pixel values; frames are held as their difference from the mean value, in this unit
_LOG_NOISE = 0.5, 1.4  # the mean and deviation of the log noise level in training
_HIGHEST, _LOWEST = 10.0, 0.3  # the first and the last noise level in sampling


class Layers(nnx.Module):
    """Frames are flat, with one colour's plane after another."""

    def __init__(self, config: "Diffusion", rngs: nnx.Rngs) -> None:
        *sides, colours = config.spec.image
        pixels = config.patch**2
        self.patch = config.patch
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
        self.added = zero_linear(width, colours * pixels, rngs)
        self.odds = zero_linear(width, pixels, rngs)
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
        last = frames[:, -1]
        x = self.position[...]
        change = (noisy - last) / jnp.hypot(level[:, None], _DATA)
        for i, frame in enumerate([*frames.swapaxes(0, 1), change]):
            x += self.embed[f"frame{i}"](self._patches(frame))
        x = self.unet(x, jax.nn.silu(condition))
        added, odds = self._planes(self.added(x)), self._planes(jnp.exp(3 * self.odds(x).clip(-5, 5)))
        kernel = jax.nn.softmax(3 * self.kernel(x))  # one for each patch
        priors = jnp.moveaxis(kernel, -1, 0)[:, :, None].repeat(self.patch, -1).repeat(self.patch, -2)
        last, noisy = last.reshape(added.shape), noisy.reshape(added.shape)
        clean = posterior_mean(last, last + added, priors, odds, noisy, level**2 + _FINEST**2)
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


@dataclass
class Diffusion(NetworkModel[Layers]):
    """An action-conditioned video model that denoises the next frame. Its belief is the recent frames."""

    spec: Spec
    context: Annotated[int, Meta(ge=2, le=64)] = 3  # frames
    patch: Count = 4
    width: Count = 32
    levels: Annotated[int, Meta(ge=1, le=6)] = 2
    blocks: Annotated[int, Meta(ge=1, le=16)] = 1
    steps: Annotated[int, Meta(ge=1, le=100), Rule.EVALUATE] = 3  # of denoising; one gives the mean frame
    corruption: NonNegative = 0.1  # the most noise on the recent frames in training
    head_hidden: Count = 96
    cnn_depth: Count = 16  # of the encoder that the heads read
    keypoints: Count = 8

    def __post_init__(self) -> None:
        if not self.spec.image:
            raise InputError("The model 'diffusion' predicts images. Set env.pixels=true.")
        if any(side % (multiple := self.patch * 2 ** (self.levels - 1)) for side in self.spec.image[:2]):
            raise InputError(
                f"With these models.diffusion.patch and levels, image sides must be multiples of {multiple}."
            )
        self._network = Network(lambda rngs: Layers(self, rngs))

    def _planar(self, images: Float[Array, "*n o"]) -> Float[Array, "*n o"]:
        """One colour's plane after another, where an observation has one pixel after another."""
        return _transposed(images, (-1, self.spec.image[2]))

    def _interleaved(self, frames: Float[Array, "*n o"]) -> Float[Array, "*n o"]:
        return _transposed(frames, (self.spec.image[2], -1))

    def initial(self, params: Params) -> History:
        frames, actions = (jnp.zeros((self.context, x)) for x in (self.spec.obs_size, self.spec.actions.size))
        return History(frames, actions, jnp.zeros((), jnp.int32))

    def observe(
        self, params: Params, belief: History, action: Array, obs: Array, key: Array | None
    ) -> History:
        return belief.append(action, self._planar(_centred(params.scales, obs)))

    def imagine(self, params: Params, belief: History, action: Array, key: Array | None) -> History:
        """Euler steps. Without a key the noise depends on the step alone, since zeros are no likely noise."""
        layers = self._network.bind(params.weights)
        actions = belief.append(action, belief.obs[-1]).actions
        key = jax.random.fold_in(jax.random.key(0), belief.rows) if key is None else key
        noise = jax.random.normal(key, (1, self.spec.obs_size))
        black, white = (_centred(params.scales, value) for value in (0, 255))
        frame = belief.obs[-1] + _HIGHEST * noise
        for level, lower in pairwise([*np.geomspace(_HIGHEST, _LOWEST, self.steps).tolist(), 0]):
            clean = layers.denoise(frame, jnp.full(1, level), belief.obs[None], actions[None], jnp.zeros(1))
            clean = clean.clip(black, white)
            frame = clean + lower / level * (frame - clean)
        return belief.append(action, frame[0])

    def predict(self, params: Params, belief: History) -> Outcome:
        layers = self._network.bind(params.weights)
        codes = layers.encoder(self._interleaved(belief.obs))
        return heads.outcome(params.scales, layers.read(codes, belief.actions))

    def decode(self, params: Params, belief: History) -> Array:
        return params.scales.obs_mean.mean() + _UNIT * self._interleaved(belief.obs[-1])

    def loss(self, params: Params, batch: Batch, key: Array) -> dict[str, Array]:
        """The first `context` rows of a window are read, and not predicted."""
        if batch.first.shape[1] <= self.context:
            raise InputError(f"train.window must be above models.diffusion.context, {self.context}.")
        layers = self._network.bind(params.weights)
        keys = jax.random.split(key, 4)
        rows: Batch = jax.tree.map(lambda x: x[:, self.context :].reshape(-1, *x.shape[2:]), batch)
        corruption = self.corruption * jax.random.uniform(keys[0], (len(batch.first), 1, 1)) ** 2
        images = _centred(params.scales, batch.obs)
        target = self._planar(images[:, self.context :]).reshape(rows.obs.shape)
        images += corruption * jax.random.uniform(keys[1], images.shape, minval=-1) * 3**0.5

        histories = partial(self._histories, batch.first)
        actions = histories(batch.action * ~batch.first[..., None])
        log_level = _LOG_NOISE[0] + _LOG_NOISE[1] * jax.random.normal(keys[2], rows.first.shape)
        level = jnp.exp(log_level).clip(_FINEST)
        noisy = target + level[:, None] * jax.random.normal(keys[3], target.shape)
        recent = histories(self._planar(images), lag=1)
        by_row = corruption.repeat(len(level) // len(images))
        clean = layers.denoise(noisy, level, recent, actions, by_row)
        # EDM's weight, in units of a typical change, since most of a frame is as it was.
        typical = jnp.maximum((params.scales.change_std**2).mean(), 1) / _UNIT**2
        denoising = ((clean - target) ** 2).mean(-1) * (1 + (_DATA / level) ** 2) / typical
        # The heads read the denoised frame, since a planner shows them generated ones.
        newest = layers.encoder(self._interleaved(jax.lax.stop_gradient(clean)))
        earlier = histories(layers.encoder(images[:, :-1]), lag=1)[:, 1:]
        outputs = layers.read(jnp.concatenate([earlier, newest[:, None]], 1), actions)
        terms = recurrent.head_losses(params.scales, outputs, rows, rows.first)
        return {"observation": heads.masked_mean(denoising, ~rows.first)} | terms

    def _histories(
        self, first: Bool[Array, "b t"], values: Float[Array, "b t size"], lag: int = 0
    ) -> Float[Array, "n context size"]:
        """The rows up to `lag` before each predicted one. None is from an earlier episode."""
        rows = np.arange(first.shape[1])
        ends = rows[self.context :] - lag
        starts = jax.lax.cummax(first * rows, 1)[:, ends, None]
        chosen = jnp.maximum(ends[:, None] + np.arange(1 - self.context, 1), starts)
        return jax.vmap(lambda own, index: own[index])(values, chosen).reshape(
            -1, self.context, values.shape[2]
        )


def _transposed(flat: Float[Array, "*n o"], shape: tuple[int, int]) -> Float[Array, "*n o"]:
    return flat.reshape(*flat.shape[:-1], *shape).swapaxes(-1, -2).reshape(flat.shape)


def _centred(scales: Scales, obs: Any) -> Array:
    return (obs - scales.obs_mean.mean()) / _UNIT
