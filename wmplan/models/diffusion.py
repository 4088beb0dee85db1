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
from wmplan.core.repeat import select
from wmplan.core.spec import Spec
from wmplan.models import heads, recurrent
from wmplan.nn.layers import Mlp, Network
from wmplan.nn.patches import KeypointEncoder
from wmplan.nn.unet import UNet

_UNIT = 64.0  # pixel values; frames are held as their difference from the mean frame, in this unit
_DATA = 0.5  # the spread that the preconditioning assumes for what the recent frames leave unknown
_LOG_NOISE = 0.5, 1.4  # the mean and deviation of the log noise level in training
_HIGHEST, _LOWEST = 10.0, 0.3  # the first and the last noise level in sampling


class _Layers(nnx.Module):
    def __init__(self, config: "Diffusion", rngs: nnx.Rngs) -> None:
        (height, width, colours), actions = config.spec.image, config.spec.actions.size
        self.image = config.spec.image
        self.unet = UNet(
            (height, width, (config.context + 1) * colours),
            colours + 2,
            config.context * actions + 3,
            patch=config.patch,
            width=config.width,
            levels=config.levels,
            blocks=config.blocks,
            rngs=rngs,
        )
        self.encoder = KeypointEncoder(config.spec.image, config.cnn_depth, config.keypoints, rngs)
        features = 2 * KeypointEncoder.outputs(config.keypoints) + actions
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
        level, noisy = level[:, None, None, None], noisy.reshape(-1, *self.image)
        recent = list(frames.swapaxes(0, 1).reshape(frames.shape[1], -1, *self.image))
        change = (noisy - recent[-1]) / jnp.hypot(level, _DATA)
        levels = jnp.log(level.ravel()) / 2, 1 / (1 + level.ravel()), 5 * corruption
        condition = jnp.concatenate([actions.reshape(len(noisy), -1), jnp.stack(levels, -1)], -1)
        output = self.unet(jnp.concatenate([*recent, change], -1), condition)
        # Each pixel has its own share of the last frame and of the noisy one. A small network could not
        # carry both through its patches.
        expected = jax.nn.sigmoid(output[..., :1] + 3) * recent[-1] + output[..., 2:]
        trust = jax.nn.sigmoid(4 * output[..., 1:2] + 2 * jnp.log(_DATA / level))
        return (expected + trust * (noisy - expected)).reshape(len(noisy), -1)

    def read(self, frames: Float[Array, "*n t o"], actions: Float[Array, "*n t-1 a"]) -> Array:
        """The heads' outputs for each step between two frames."""
        codes = self.encoder(frames)
        return self.heads(jnp.concatenate([codes[..., 1:, :], jnp.diff(codes, axis=-2), actions], -1))


@dataclass
class Diffusion:
    """An action-conditioned video model that denoises the next frame. Its belief is the recent frames."""

    spec: Spec
    context: Annotated[int, Meta(ge=2, le=64)] = 2  # frames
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
        return belief.append(action, _centred(params.scales, obs))

    def imagine(self, params: Params, belief: History, action: Array, key: Array | None) -> History:
        """Euler steps. Without a key the noise is always the same, since zeros are no likely noise."""
        layers, actions = self._network.bind(params.weights), belief.append(action, belief.obs[-1]).actions
        noise = jax.random.normal(jax.random.key(0) if key is None else key, (1, self.spec.obs_size))
        frame = belief.obs[-1] + _HIGHEST * noise
        for level, lower in pairwise([*np.geomspace(_HIGHEST, _LOWEST, self.steps).tolist(), 0]):
            clean = layers.denoise(frame, jnp.full(1, level), belief.obs[None], actions[None], jnp.zeros(1))
            clean = clean.clip(_centred(params.scales, 0), _centred(params.scales, 255))
            frame = clean + lower / level * (frame - clean)
        return belief.append(action, frame[0])

    def predict(self, params: Params, belief: History) -> Outcome:
        outputs = self._network.bind(params.weights).read(belief.obs[-2:], belief.actions[-1:])
        return heads.outcome(params.scales, outputs[0])

    def decode(self, params: Params, belief: History) -> Array:
        return params.scales.obs_mean + _UNIT * belief.obs[-1]

    def loss(self, params: Params, batch: Batch, key: Array) -> dict[str, Array]:
        if batch.first.shape[1] <= self.context:
            raise InputError(f"train.window must be above models.diffusion.context, {self.context}.")
        layers, frames = self._network.bind(params.weights), _centred(params.scales, batch.obs)

        def append(belief: History, row: tuple[Array, ...]) -> tuple[History, History]:
            action, frame, first = row
            belief = select(first, self.initial(params), belief).append(action, frame)
            return belief, belief

        def beliefs_of(*rows: Array) -> History:
            return jax.lax.scan(append, self.initial(params), rows)[1]

        # The first rows of a window are only context.
        beliefs = jax.vmap(beliefs_of)(batch.action, frames, batch.first)
        recent, actions, target, first = (
            x.reshape(-1, *x.shape[2:])
            for x in (
                beliefs.obs[:, self.context - 1 : -1],
                beliefs.actions[:, self.context :],
                frames[:, self.context :],
                batch.first[:, self.context :],
            )
        )
        keys = jax.random.split(key, 4)
        level = jnp.exp(_LOG_NOISE[0] + _LOG_NOISE[1] * jax.random.normal(keys[0], first.shape))
        corruption = self.corruption * jax.random.uniform(keys[1], first.shape) ** 2
        noisy = target + level[:, None] * jax.random.normal(keys[2], target.shape)
        recent += corruption[:, None, None] * jax.random.normal(keys[3], recent.shape)
        error = layers.denoise(noisy, level, recent, actions, corruption) - target
        # EDM's weight, in units of a typical change, since most of a frame is as it was.
        typical = jnp.maximum((params.scales.change_std**2).mean(), 1) / _UNIT**2
        denoising = (error**2).mean(-1) * (1 + (_DATA / level) ** 2) / typical
        arrivals: Batch = jax.tree.map(lambda x: x[:, 1:], batch)
        terms = recurrent.head_losses(
            params.scales, layers.read(frames, arrivals.action), arrivals, arrivals.first
        )
        return {"observation": heads.masked_mean(denoising, ~first)} | terms


def _centred(scales: Scales, obs: Any) -> Array:
    return (obs - scales.obs_mean) / _UNIT
