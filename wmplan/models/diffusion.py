"""A video model that denoises the next frame, given recent frames and actions.

The noise levels and the sampler are EDM's (Karras et al., 2022), as in DIAMOND (Alonso et al., 2024). As in
GameNGen (Valevski et al., 2024), the recent frames are corrupted in training, so that rollouts drift less.
"""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float
from msgspec import Meta

from wmplan.core.episode import Batch
from wmplan.core.errors import InputError
from wmplan.core.history import History
from wmplan.core.options import Count, NonNegative, Rule
from wmplan.core.protocols import Outcome, Params, Scales
from wmplan.core.spec import Spec
from wmplan.models import heads, recurrent
from wmplan.nn.layers import Hidden, Mlp, Network, zero_linear
from wmplan.nn.patches import KeypointEncoder, from_patches, to_patches
from wmplan.nn.unet import UNet

_UNIT = 64.0  # pixel values; frames are held as their difference from the mean frame, in this unit
_DATA = 0.5  # the spread that the preconditioning assumes for what the recent frames leave unknown
_LOG_NOISE = 0.5, 1.4  # the mean and deviation of the log noise level in training
_HIGHEST, _LOWEST = 10.0, 0.3  # the first and the last noise level in sampling


class _Layers(nnx.Module):
    """Frames are flat and in the order [rows columns colours pixels] of their patches."""

    def __init__(self, config: "Diffusion", rngs: nnx.Rngs) -> None:
        *grid, colours, pixels = self.layout = config.layout
        width, actions = config.width, config.context * config.spec.actions.size
        self.embed = nnx.Dict(
            {
                f"frame{i}": Hidden(colours * pixels, width, use_bias=False, rngs=rngs)
                for i in range(config.context + 1)
            }
        )
        self.position = nnx.Param(jnp.zeros((*grid, width)))
        self.condition = Hidden(actions + 3, width, rngs=rngs)
        self.unet = UNet(width, config.levels, config.blocks, rngs)
        self.out = zero_linear(width, (colours + 2) * pixels, rngs)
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
        level, noisy = level.reshape(-1, 1, 1, 1, 1), noisy.reshape(-1, *self.layout)
        recent = [frame.reshape(noisy.shape) for frame in frames.swapaxes(0, 1)]
        x = self.position[...]
        for i, frame in enumerate([*recent, (noisy - recent[-1]) / jnp.hypot(level, _DATA)]):
            x += self.embed[f"frame{i}"](frame.reshape(*frame.shape[:3], -1))
        output = self.out(self.unet(x, jax.nn.silu(condition))).reshape(*noisy.shape[:3], -1, noisy.shape[-1])
        # Each pixel has its own share of the last frame and of the noisy one. A small network could not
        # carry both through its patches.
        kept, trusted, added = jnp.split(output, [1, 2], -2)
        expected = jax.nn.sigmoid(4 * kept + 1) * recent[-1] + added
        trust = jax.nn.sigmoid(4 * trusted + 2 * jnp.log(_DATA / level))
        return (expected + trust * (noisy - expected)).reshape(len(noisy), -1)

    def read(self, codes: Float[Array, "*n context code"], actions: Float[Array, "*n context a"]) -> Array:
        """The heads' outputs for the step that led to the last frame."""
        parts = codes[..., -1:, :], jnp.diff(codes, axis=-2), actions
        return self.heads(jnp.concatenate([x.reshape(*x.shape[:-2], -1) for x in parts], -1))


@dataclass
class Diffusion:
    """An action-conditioned video model that denoises the next frame. Its belief is the recent frames."""

    spec: Spec
    context: Annotated[int, Meta(ge=2, le=64)] = 3  # frames
    patch: Count = 4
    width: Count = 48
    levels: Annotated[int, Meta(ge=1, le=6)] = 2
    blocks: Annotated[int, Meta(ge=1, le=16)] = 1
    steps: Annotated[int, Meta(ge=1, le=100), Rule.EVALUATE] = 2  # of denoising; one gives the mean frame
    corruption: NonNegative = 0.1  # the most noise on the recent frames in training
    head_hidden: Count = 96
    cnn_depth: Count = 16  # of the encoder that the heads read
    keypoints: Count = 8
    _network: Network[_Layers] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if not self.spec.image:
            raise InputError("The model 'diffusion' predicts images. Set env.pixels=true.")
        if any(side % (multiple := self.patch * 2 ** (self.levels - 1)) for side in self.spec.image[:2]):
            raise InputError(
                f"With these models.diffusion.patch and levels, image sides must be multiples of {multiple}."
            )
        self._network = Network(lambda rngs: _Layers(self, rngs))

    @property
    def layout(self) -> tuple[int, int, int, int]:
        """Frames are kept in patches, since cutting them up at every step costs as much as the U-Net."""
        (height, width, colours), patch = self.spec.image, self.patch
        return height // patch, width // patch, colours, patch**2

    def _patched(self, images: Float[Array, "*n o"]) -> Float[Array, "*n o"]:
        patches = to_patches(images.reshape(-1, *self.spec.image), self.patch)
        return patches.reshape(-1, self.patch**2, self.spec.image[2]).swapaxes(1, 2).reshape(images.shape)

    def _unpatched(self, frames: Float[Array, "*n o"]) -> Float[Array, "*n o"]:
        patches = frames.reshape(-1, *self.layout).swapaxes(3, 4)
        return from_patches(patches.reshape(*patches.shape[:3], -1), self.patch).reshape(frames.shape)

    def compute_in(self, dtype: str) -> None:
        self._network.compute_in(dtype)

    def init(self, key: Array) -> Any:
        return self._network.init(key)

    def initial(self, params: Params) -> History:
        frames, actions = (jnp.zeros((self.context, x)) for x in (self.spec.obs_size, self.spec.actions.size))
        return History(frames, actions, jnp.zeros((), jnp.int32))

    def observe(
        self, params: Params, belief: History, action: Array, obs: Array, key: Array | None
    ) -> History:
        return belief.append(action, self._patched(_centred(params.scales, obs)))

    def imagine(self, params: Params, belief: History, action: Array, key: Array | None) -> History:
        """Euler steps. Without a key the noise is always the same, since zeros are no likely noise."""
        layers, actions = self._network.bind(params.weights), belief.append(action, belief.obs[-1]).actions
        noise = jax.random.normal(jax.random.key(0) if key is None else key, (1, self.spec.obs_size))
        black, white = (self._patched(_centred(params.scales, value)) for value in (0, 255))
        frame = belief.obs[-1] + _HIGHEST * noise
        for level, lower in pairwise([*np.geomspace(_HIGHEST, _LOWEST, self.steps).tolist(), 0]):
            clean = layers.denoise(frame, jnp.full(1, level), belief.obs[None], actions[None], jnp.zeros(1))
            clean = clean.clip(black, white)
            frame = clean + lower / level * (frame - clean)
        return belief.append(action, frame[0])

    def predict(self, params: Params, belief: History) -> Outcome:
        layers = self._network.bind(params.weights)
        codes = layers.encoder(self._unpatched(belief.obs))
        return heads.outcome(params.scales, layers.read(codes, belief.actions))

    def decode(self, params: Params, belief: History) -> Array:
        return params.scales.obs_mean + _UNIT * self._unpatched(belief.obs[-1])

    def loss(self, params: Params, batch: Batch, key: Array) -> dict[str, Array]:
        """The first `context` rows of a window are read, and not predicted."""
        if batch.first.shape[1] <= self.context:
            raise InputError(f"train.window must be above models.diffusion.context, {self.context}.")
        layers, keys = self._network.bind(params.weights), jax.random.split(key, 4)
        rows: Batch = jax.tree.map(lambda x: x[:, self.context :].reshape(-1, *x.shape[2:]), batch)
        corruption = self.corruption * jax.random.uniform(keys[0], (len(batch.first), 1, 1)) ** 2
        images = _centred(params.scales, batch.obs)
        target = self._patched(images[:, self.context :]).reshape(rows.obs.shape)
        images += corruption * jax.random.uniform(keys[1], images.shape, minval=-1) * 3**0.5

        def histories(values: Float[Array, "b t size"], lag: int = 0) -> Float[Array, "n context size"]:
            """As `History` has them: an episode's first row fills the places before it."""
            ends = np.arange(self.context, values.shape[1]) - lag
            starts = jax.lax.cummax(batch.first * np.arange(values.shape[1]), 1)[:, ends, None]
            chosen = jnp.maximum(ends[:, None] + np.arange(1 - self.context, 1), starts)
            return jax.vmap(lambda own, index: own[index])(values, chosen).reshape(
                len(target), self.context, -1
            )

        actions = histories(batch.action * ~batch.first[..., None])
        level = jnp.exp(_LOG_NOISE[0] + _LOG_NOISE[1] * jax.random.normal(keys[2], rows.first.shape))
        noisy = target + level[:, None] * jax.random.normal(keys[3], target.shape)
        recent, by_row = histories(self._patched(images), lag=1), corruption.repeat(len(level) // len(images))
        error = layers.denoise(noisy, level, recent, actions, by_row) - target
        # EDM's weight, in units of a typical change, since most of a frame is as it was.
        typical = jnp.maximum((params.scales.change_std**2).mean(), 1) / _UNIT**2
        denoising = (error**2).mean(-1) * (1 + (_DATA / level) ** 2) / typical
        outputs = layers.read(histories(layers.encoder(images)), actions)
        terms = recurrent.head_losses(params.scales, outputs, rows, rows.first)
        return {"observation": heads.masked_mean(denoising, ~rows.first)} | terms


def _centred(scales: Scales, obs: Any) -> Array:
    return (obs - scales.obs_mean) / _UNIT
