"""The improved cross-entropy method."""

import math
from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from wmplan.core.options import NonNegative, Share
from wmplan.planners.cem import Cem
from wmplan.planners.sampling import Gaussian, Ranked


def coloured_noise(key: Array, shape: tuple[int, int, int], beta: float) -> Float[Array, "n h a"]:
    """Noise of unit variance whose power along the horizon falls as 1 / frequency^beta."""
    horizon = shape[1]
    gain = np.maximum(np.abs(np.fft.fftfreq(horizon)), 1 / horizon) ** (-beta / 2)
    kernel = np.fft.ifft(gain).real
    # Filtering as one small matrix product, which is quicker than an FFT at these lengths.
    circulant = np.stack([np.roll(kernel, lag) for lag in range(horizon)]) / np.linalg.norm(kernel)
    return jnp.einsum("ts,nsa->nta", circulant.astype(np.float32), jax.random.normal(key, shape))


@dataclass(frozen=True)
class Icem(Cem):
    """CEM with smooth noise and a memory of elites, acting on the best plan (Pinneri et al., 2020)."""

    beta: NonNegative = 2.0
    keep_share: Share = 0.3  # of the elites
    momentum: Share = 0.1

    acts_on_mean: ClassVar[bool] = False

    @property
    def kept(self) -> int:
        return min(math.ceil(self.keep_share * self.elites), self.candidates // 4)

    def noise(self, key: Array) -> Array:
        return coloured_noise(key, (self.candidates, *self.space.shape), self.beta)

    def refit(self, search: Gaussian, ranked: Ranked) -> Gaussian:
        fitted = super().refit(search, ranked)
        return jax.tree.map(lambda old, new: new + self.momentum * (old - new), search, fitted)
