"""A recurrent world model for sensor logs, which may be a few hundred rows long and then go out of range.

Each channel is forecast from its own past and the commands by a linear path, which extrapolates. A GRU
adds the effect of the other channels. It is bounded, so one channel that leaves its range cannot distort
the other forecasts. Observations and commands are in training standard deviations.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float
from scipy.signal import lfilter

from wmplan.core.repeat import select
from wmplan.nn.layers import Network, zero_linear

Weights = Any  # a tree of arrays, named after the attributes of `_Layers`

_MEMORY = 16
_COMMAND_RATES = (1, 1 / 2, 1 / 4, 1 / 16, 1 / 64)


class Channels(NamedTuple):
    step: Any  # [c] typical change from one row to the next
    steady: Any  # [c] 1 for a channel that keeps to a level, 0 for one that drifts


class Belief(NamedTuple):
    last: Float[Array, " c"]
    # Over about two rows. With a longer average, the model tracks a fault and its residuals stay small.
    mean: Float[Array, " c"]
    memory: Float[Array, " memory"]


def command_features(
    commands: Float[np.ndarray, "n a"], first: Bool[np.ndarray, " n"]
) -> Float[np.ndarray, "n d"]:
    """The commands and their running means, precomputed because the means outlast a training window."""
    if not commands.shape[1]:
        return commands
    segments = np.split(commands, np.flatnonzero(first)[1:])
    means = [
        np.concatenate([x[0] + lfilter([rate], [1, rate - 1], x - x[0], 0) for x in segments])
        for rate in _COMMAND_RATES
    ]
    return np.concatenate(means, 1).astype(np.float32)


class _Layers(nnx.Module):
    def __init__(self, channels: int, driving: int, rngs: nnx.Rngs) -> None:
        self.level, self.trend, self.bias = (nnx.Param(jnp.zeros(channels)) for _ in range(3))
        self.driven = nnx.Param(jnp.zeros((driving, channels)))
        self.cell = nnx.GRUCell(2 * channels + driving, _MEMORY, rngs=rngs)
        self.out = zero_linear(_MEMORY, channels, rngs)


class SensorModel:
    def __init__(self, channels: int, commands: int) -> None:
        self._network = Network(lambda rngs: _Layers(channels, len(_COMMAND_RATES) * commands, rngs))
        self.init = self._network.init

    def start(self, obs: Array) -> Belief:
        return Belief(obs, obs, jnp.zeros(_MEMORY))

    def forecast(
        self, weights: Weights, channels: Channels, belief: Belief, drive: Array
    ) -> tuple[Belief, Array]:
        """Predicts the next row, given its commands. `observe` completes the step."""
        layers, (last, mean, memory) = self._network.bind(weights), belief
        # The level of a drifting channel is uninformative, so only its changes are used.
        level, trend = channels.steady * last, mean - last
        memory, _ = layers.cell(memory, jnp.tanh(jnp.concatenate([level, trend / channels.step, drive]) / 3))
        # With the initial weights, this is the best linear forecast from the last row alone.
        pull = jnp.minimum(channels.step**2 / 2, 1)
        own = pull * (layers.level[...] - 1) * level + 2 * layers.trend[...] * trend
        rest = drive @ layers.driven[...] + layers.out(memory) + 0.1 * channels.steady * layers.bias[...]
        return belief._replace(memory=memory), last + own + channels.step * rest

    def observe(self, belief: Belief, obs: Array) -> Belief:
        return Belief(obs, (belief.mean + obs) / 2, belief.memory)

    def filter(
        self, weights: Weights, channels: Channels, belief: Belief, obs: Array, drive: Array, first: Array
    ) -> tuple[Belief, Float[Array, "t c"]]:
        """The belief after some rows, and each row's residual: its value minus its one-step forecast."""

        def step(belief: Belief, row: tuple[Array, Array, Array]) -> tuple[Belief, Array]:
            obs, drive, first = row
            belief, forecast = self.forecast(weights, channels, belief, drive)
            return select(first, self.start(obs), self.observe(belief, obs)), obs - forecast

        return jax.lax.scan(step, belief, (obs, drive, first))

    def rollout(
        self, weights: Weights, channels: Channels, belief: Belief, drive: Array, noise: Float[Array, "t c"]
    ) -> Float[Array, "t c"]:
        """An open-loop forecast, with `noise` added at each step."""

        def step(belief: Belief, row: tuple[Array, Array]) -> tuple[Belief, Array]:
            belief, forecast = self.forecast(weights, channels, belief, row[0])
            return self.observe(belief, forecast + row[1]), forecast + row[1]

        return jax.lax.scan(step, belief, (drive, noise))[1]
