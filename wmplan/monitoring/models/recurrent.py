"""The forecaster of the earliest saved monitors: a linear path for each channel, plus a GRU over all."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from wmplan.core.chunks import in_chunks, scan_in_chunks
from wmplan.core.protocols import Weights
from wmplan.core.repeat import select
from wmplan.monitoring.forecasts import MEMBERS, after, history
from wmplan.monitoring.series import Residuals, Series, moving_average, segment_starts
from wmplan.nn.layers import Network, zero_linear

_MEMORY = 16
_WARM_UP = 32  # rows that the GRU reads before a forecast
_NOISE_ROWS = 256
_COMMAND_RATES = (1, 1 / 2, 1 / 4, 1 / 16, 1 / 64)


class _Params(NamedTuple):
    weights: Weights
    step: Float[np.ndarray, " c"]  # the typical change from one row to the next
    steady: Float[np.ndarray, " c"]  # 1 for a channel that keeps to a level, 0 for one that drifts
    noise: Float[np.ndarray, "rows c"]  # one-step errors on held-out rows


class _Layers(nnx.Module):
    def __init__(self, channels: int, driving: int, rngs: nnx.Rngs) -> None:
        self.level, self.trend, self.bias = (nnx.Param(jnp.zeros(channels)) for _ in range(3))
        self.driven = nnx.Param(jnp.zeros((driving, channels)))
        self.cell = nnx.GRUCell(2 * channels + driving, _MEMORY, rngs=rngs)
        self.out = zero_linear(_MEMORY, channels, rngs)


def _start(obs: Float[Array, " c"]) -> tuple[Array, Array, Array]:
    """A belief: the last row, a short average of the rows, and the GRU's memory."""
    return obs, obs, jnp.zeros(_MEMORY)


def _drive(commands: Float[np.ndarray, "n ... a"]) -> Float[np.ndarray, "n ... rates*a"]:
    """The commands of one segment, and their moving averages."""
    averages = [moving_average(commands, rate, commands[0]) for rate in _COMMAND_RATES]
    return np.concatenate(averages, -1, dtype=np.float32)


class Recurrent:
    context = 8 * round(1 / _COMMAND_RATES[-1])
    clock = False
    settle = 0

    def __init__(self, channels: int, commands: int) -> None:
        """`params` has the right shapes, and is to be replaced by the saved values."""
        self._network = Network(lambda rngs: _Layers(channels, len(_COMMAND_RATES) * commands, rngs))
        weights = jax.eval_shape(self._network.init, jax.random.key(0))
        noise = np.zeros((_NOISE_ROWS, channels), np.float32)
        self.params = _Params(weights, noise[0], noise[0], noise)
        self._filter = jax.jit(lambda belief, rows: jax.lax.scan(self._step, belief, rows))
        self._paths = jax.jit(jax.vmap(lambda *rows: self._filter(_start(rows[0][0]), rows)[1]))

    def _step(self, belief: tuple[Array, ...], row: tuple[Array, ...]) -> tuple[tuple[Array, ...], Array]:
        """Also returns the forecast of the row. For an imagined row, `obs` is noise to add to that."""
        last, mean, memory = belief
        obs, drive, first, imagined = row
        weights, step, steady, _ = self.params
        layers = self._network.bind(weights)
        level = steady * last
        trend = mean - last
        memory, _ = layers.cell(memory, jnp.tanh(jnp.concatenate([level, trend / step, drive]) / 3))
        own = jnp.minimum(step**2 / 2, 1) * (layers.level[...] - 1) * level + 2 * layers.trend[...] * trend
        rest = drive @ layers.driven[...] + layers.out(memory) + 0.1 * steady * layers.bias[...]
        forecast = last + own + step * rest
        obs = jnp.where(imagined, forecast + obs, obs)
        return select(first, _start(obs), (obs, (mean + obs) / 2, memory)), forecast

    def residuals(self, rows: Series) -> Residuals:
        drive = np.vstack([_drive(part) for part in np.split(rows.commands, np.flatnonzero(rows.first)[1:])])
        inputs = rows.obs, drive, rows.first, np.zeros_like(rows.first)
        errors = (rows.obs - scan_in_chunks(self._filter, _start(rows.obs[0]), inputs)) * rows.scored
        return Residuals(np.where(rows.known, errors, np.nan)[:, None], rows.first)

    def predict(
        self, obs: Float[np.ndarray, "b t c"], actions: np.ndarray, plans: Float[np.ndarray, "b 1 h a"]
    ) -> dict[str, Float[np.ndarray, "b 1 h c"]]:
        commands = np.concatenate([actions, plans[:, 0]], 1)
        no_noise = np.zeros((len(obs), plans.shape[2], obs.shape[2]), np.float32)
        return {"obs": self._roll_out(obs[:, -_WARM_UP:], commands, no_noise)[:, None]}

    def sample(self, rows: Series, starts: np.ndarray, horizon: int, rng: np.random.Generator) -> np.ndarray:
        """[starts h c members] forecasts, with a saved one-step error added at each step."""
        past = history(segment_starts(rows.first), starts, self.context)
        obs = rows.obs[past[:, -_WARM_UP:]]
        commands = rows.commands[np.c_[past, after(rows, starts, horizon)]]
        draws = rng.integers(_NOISE_ROWS, size=(len(starts), horizon, 1 + MEMBERS))[..., 1:]
        return np.stack([self._roll_out(obs, commands, self.params.noise[x.T]) for x in draws.T], -1)

    def _roll_out(self, past: np.ndarray, commands: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """From past [b t c], with noise [b h c] added at each step. `commands` end at the last step."""
        obs = np.concatenate([past, noise], 1)
        drive = _drive(commands.swapaxes(0, 1))[-obs.shape[1] :].swapaxes(0, 1)
        imagined = np.tile(np.arange(obs.shape[1]) >= past.shape[1], (len(obs), 1))
        padding = np.logical_and.accumulate((obs == obs[:, :1]).all(2), 1) & ~imagined
        return in_chunks(self._paths, obs, drive, padding, imagined, size=64)[:, past.shape[1] :] + noise
