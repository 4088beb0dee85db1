"""A video model that denoises the next frame, given recent frames and actions.

The noise levels and the sampler are EDM's (Karras et al., 2022), as in DIAMOND (Alonso et al., 2024). As in
GameNGen (Valevski et al., 2024), the recent frames are corrupted in training, so that rollouts drift less.
"""

from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from msgspec import Meta

from wmplan.core.episode import Batch
from wmplan.core.errors import InputError
from wmplan.core.history import History
from wmplan.core.options import Count, NonNegative, Rule
from wmplan.core.protocols import Outcome, Params, Scales
from wmplan.core.spec import Spec
from wmplan.models import heads, recurrent
from wmplan.models.diffusion.layers import DATA, FINEST, Layers
from wmplan.nn.layers import Network

_UNIT = 64.0  # pixel values; frames are held as their difference from the mean value, in this unit
_LOG_NOISE = 0.5, 1.4  # the mean and deviation of the log noise level in training
_HIGHEST, _LOWEST = 10.0, 0.3  # the first and the last noise level in sampling


@dataclass
class Diffusion:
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
    _network: Network[Layers] = field(init=False, repr=False)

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
        return belief.append(action, self._planar(_centred(params.scales, obs)))

    def imagine(self, params: Params, belief: History, action: Array, key: Array | None) -> History:
        """Euler steps. Without a key the noise depends on the step alone, since zeros are no likely noise."""
        layers, actions = self._network.bind(params.weights), belief.append(action, belief.obs[-1]).actions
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
        layers, keys = self._network.bind(params.weights), jax.random.split(key, 4)
        rows: Batch = jax.tree.map(lambda x: x[:, self.context :].reshape(-1, *x.shape[2:]), batch)
        corruption = self.corruption * jax.random.uniform(keys[0], (len(batch.first), 1, 1)) ** 2
        images = _centred(params.scales, batch.obs)
        target = self._planar(images[:, self.context :]).reshape(rows.obs.shape)
        images += corruption * jax.random.uniform(keys[1], images.shape, minval=-1) * 3**0.5

        histories = partial(self._histories, batch.first)
        actions = histories(batch.action * ~batch.first[..., None])
        log_level = _LOG_NOISE[0] + _LOG_NOISE[1] * jax.random.normal(keys[2], rows.first.shape)
        level = jnp.exp(log_level).clip(FINEST)
        noisy = target + level[:, None] * jax.random.normal(keys[3], target.shape)
        recent, by_row = histories(self._planar(images), lag=1), corruption.repeat(len(level) // len(images))
        clean = layers.denoise(noisy, level, recent, actions, by_row)
        # EDM's weight, in units of a typical change, since most of a frame is as it was.
        typical = jnp.maximum((params.scales.change_std**2).mean(), 1) / _UNIT**2
        denoising = ((clean - target) ** 2).mean(-1) * (1 + (DATA / level) ** 2) / typical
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
