"""The frozen encoder of the model `goals`: features of an observation, in standard units."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Shaped

from wmplan.core.chunks import in_chunks
from wmplan.core.protocols import Weights

UNSEEN = -999.0  # the code of an object that is out of sight
_EXAMPLES = 512
_CHUNK = 64
_SCENERY = 0.04  # how far it may stray within an episode, as a share of its spread between episodes
_FLICKER = 0.9  # a shape that changes by this much of its spread in every step is noise
_TURN = 2 * np.pi
_NEARLY = 0.05  # of a turn


class Features(Protocol):
    """They come in groups, such as those of one object."""

    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def noise(self) -> float:
        """A feature that varies less says nothing."""

    def init(self) -> Weights: ...
    def fit(self, obs: Shaped[np.ndarray, "n o"]) -> Weights: ...
    def __call__(self, weights: Weights, obs: Shaped[Array, "n o"]) -> Float[Array, "n groups each"]:
        """The first two of a group say where it is. All are NaN while it is out of sight."""


@dataclass(frozen=True)
class Channels:
    """A state's features are its channels. An angle that wraps around becomes its cosine and sine."""

    obs_size: int
    noise = 1e-6

    @property
    def shape(self) -> tuple[int, int]:
        return self.obs_size, 2

    def init(self) -> Weights:
        return {"is_angle": jnp.zeros(self.obs_size)}

    def fit(self, obs: Float[np.ndarray, "n o"]) -> Weights:
        inside = [(obs.min(0) - low, low + _TURN - obs.max(0)) for low in (0, -np.pi)]
        fills_a_turn = ((np.array(inside) > -1e-5) & (np.array(inside) < _NEARLY * _TURN)).all(1).any(0)
        return {"is_angle": jnp.asarray(fills_a_turn, jnp.float32)}

    def __call__(self, weights: Weights, obs: Float[Array, "n o"]) -> Float[Array, "n o 2"]:
        is_angle = weights["is_angle"] > 0.5
        return jnp.stack([jnp.where(is_angle, jnp.cos(obs), obs), is_angle * jnp.sin(obs)], -1)


class Statistics(NamedTuple):
    mean: Float[Array, " z"]  # of the features
    gain: Float[Array, " z"]  # 1 / their standard deviation, or 0 for one that says nothing
    change: Float[Array, " z"]  # of the codes over a step; 0 for scenery, which only a reset changes
    examples: Float[Array, "examples z"]  # codes to practise on as goals


@dataclass(frozen=True)
class Coder:
    """A `wmplan.core.protocols.FrozenEncoder`."""

    features: Features

    @property
    def size(self) -> int:
        return int(np.prod(self.features.shape))

    def init(self) -> Weights:
        ones = jnp.ones(self.size)
        statistics = Statistics(0 * ones, ones, ones, jnp.zeros((_EXAMPLES, self.size)))
        return {"features": self.features.init(), "statistics": statistics._asdict()}

    def fit(self, obs: Shaped[np.ndarray, "n o"], first: Bool[np.ndarray, " n"]) -> Weights:
        weights = self.features.fit(obs)
        found = in_chunks(jax.jit(partial(self.features, weights)), obs, size=_CHUNK).astype(np.float64)
        episode = np.cumsum(first)
        in_sight = np.isfinite(found).all((1, 2))
        statistics = _statistics(found[in_sight], episode[in_sight], self.features.noise)
        return {"features": weights, "statistics": jax.tree.map(jnp.float32, statistics._asdict())}

    def encode(self, weights: Weights, obs: Shaped[Array, "*n o"]) -> Float[Array, "*n z"]:
        statistics = Statistics(**weights["statistics"])
        found = self.features(weights["features"], obs.reshape(-1, obs.shape[-1]))
        codes = (found.reshape(*obs.shape[:-1], -1) - statistics.mean) * statistics.gain
        return jnp.nan_to_num(codes, nan=UNSEEN)


def _statistics(
    found: Float[np.ndarray, "n groups each"], episode: Int[np.ndarray, " n"], noise: float
) -> Statistics:
    at_start = found[np.searchsorted(episode, episode)]
    strays = np.square(found - at_start)[..., :2].mean(0).sum(-1)
    is_scenery = strays < _SCENERY**2 * found[..., :2].var(0).sum(-1)

    mean = found.mean(0)
    std = found.std(0)
    change = np.sqrt(np.square(np.diff(found, axis=0)[np.diff(episode) == 0]).mean(0))
    says_something = std > noise + 1e-6 * np.abs(mean)
    says_something[:, 2:] &= (change < _FLICKER * std)[:, 2:]
    gain = np.divide(1, std, out=np.zeros_like(std), where=says_something)
    examples = gain * (found[np.linspace(0, len(found) - 1, _EXAMPLES).astype(int)] - mean)
    change *= gain * ~is_scenery[:, None]
    return Statistics(mean.ravel(), gain.ravel(), change.ravel(), examples.reshape(_EXAMPLES, -1))
