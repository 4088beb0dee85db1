"""Tracks objects with a learned Kalman gain (Revach et al., 2022), and predicts them as Gaussian mixtures.

Each object has a state and a velocity that run on while it is hidden. Networks add what constant velocity
misses, such as falling and bouncing, and decide how far to trust a measurement.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jaxtyping import Array, Float

from wmplan.models import heads, recurrent
from wmplan.models.baselines.objects.segments import FEATURES, POSITION, Palette, Segments
from wmplan.nn.layers import Hidden, Mlp, zero_linear

_NOISE = 0.01  # the least deviation of a feature: this much of a pixel, or of a size
_ODDS = 12.0  # the largest logit, so that certainty does not grow without end


class Tracks(NamedTuple):
    memory: Float[Array, "*n memory"]
    state: Float[Array, "*n k 5"]
    velocity: Float[Array, "*n k 2"]  # pixels in a step
    known: Float[Array, "*n k"]  # 1 once the object has been seen
    seen: Segments  # in the last frame


class Forecast(NamedTuple):
    """For each object, the odds of seeing it and a mixture over its features."""

    logit: Float[Array, "*n k"]
    log_weights: Float[Array, "*n k m"]
    means: Float[Array, "*n k m 5"]
    stds: Float[Array, "*n k m 5"]

    def nll(self, seen: Segments) -> Float[Array, "*n"]:
        """The negative log likelihood, shifted so that its minimum is 0."""
        return self._cost(seen, jnp.log(self.stds / _NOISE))

    def surprise(self, seen: Segments) -> Float[Array, "*n"]:
        """The same without the spread's own term, so that an uncertain step is no surprise in itself."""
        return self._cost(seen, 0.0)

    def _cost(self, seen: Segments, of_spread: Array | float) -> Array:
        errors = (seen.features[..., None, :] - self.means) / self.stds
        features = -jax.nn.logsumexp(self.log_weights - (errors**2 / 2 + of_spread).sum(-1), -1)
        presence = optax.sigmoid_binary_cross_entropy(self.logit, seen.present)
        return (presence + seen.present * features).sum(-1)

    def draw(self, key: Array | None) -> Segments:
        """Without a key, the likeliest component's mean."""
        if key is None:
            present, component, noise = self.logit > 0, self.log_weights.argmax(-1), jnp.zeros(())
        else:
            keys = jax.random.split(key, 3)
            present = jax.random.bernoulli(keys[0], jax.nn.sigmoid(self.logit))
            component = jax.random.categorical(keys[1], self.log_weights)
            noise = jax.random.normal(keys[2], self.means.shape)
        chosen = jax.nn.one_hot(component, self.means.shape[-2]) * present[..., None]
        features = (chosen[..., None] * (self.means + noise * self.stds)).sum(-2)
        return Segments(present.astype(jnp.float32), features)


def _flat(*parts: Float[Array, "*n k size"]) -> Float[Array, "*n features"]:
    joined = jnp.concatenate(parts, -1)
    return joined.reshape(*joined.shape[:-2], -1)


def _unit(palette: Palette) -> Float[Array, "k 5"]:
    return palette.change + _NOISE


def _standardised(palette: Palette, features: Array) -> Array:
    return (features - palette.mean) / (palette.std + 10 * _NOISE)


def _seen(palette: Palette, seen: Segments) -> Array:
    present = seen.present[..., None]
    return _flat(present, present * _standardised(palette, seen.features))


class Filter(nnx.Module):
    def __init__(
        self, objects: int, actions: int, memory: int, hidden: int, components: int, rngs: nnx.Rngs
    ) -> None:
        self.objects, self.components = objects, components
        described = memory + objects * (2 * FEATURES + 4)
        self.embed = Hidden(described + actions, hidden, rngs=rngs)
        self.deeper = Hidden(hidden, hidden, rngs=rngs)
        self.motion = zero_linear(hidden, objects * (FEATURES + 2), rngs)
        self.mixture = zero_linear(hidden, objects * (1 + components * (1 + 2 * FEATURES)), rngs)
        self.compare = Hidden(hidden + objects * (2 * FEATURES + 1), hidden, rngs=rngs)
        self.gates = Hidden(hidden, 2 * memory, rngs=rngs)
        self.gains = zero_linear(hidden, objects * 2 * (FEATURES + 2), rngs)
        self.heads = Mlp(described, [hidden // 2] * 2, heads.SIZE, rngs)

    def describe(self, palette: Palette, tracks: Tracks) -> Array:
        state = recurrent.LATENT_GAIN * _standardised(palette, tracks.state)
        own = _flat(state, tracks.velocity / _unit(palette)[:, POSITION], tracks.known[..., None])
        return jnp.concatenate([tracks.memory, own, _seen(palette, tracks.seen)], -1)

    def advance(self, palette: Palette, tracks: Tracks, action: Array) -> tuple[Tracks, Array]:
        """The tracks one step later, and the hidden layer that `forecast` and `correct` read."""
        x = jax.nn.silu(self.embed(jnp.concatenate([self.describe(palette, tracks), action], -1)))
        x += jax.nn.silu(self.deeper(x))
        unit, known = _unit(palette), tracks.known[..., None]
        shift, push = jnp.split(0.2 * known * self._by_object(self.motion(x)), [FEATURES], -1)
        velocity = tracks.velocity + unit[:, POSITION] * push
        state = (tracks.state + unit * shift).at[..., POSITION].add(velocity)
        return tracks._replace(state=state, velocity=velocity), x

    def forecast(self, palette: Palette, tracks: Tracks, x: Array) -> Forecast:
        raw, unit = self._by_object(self.mixture(x)), _unit(palette)[:, None]
        each = raw[..., 1:].reshape(*raw.shape[:-1], self.components, -1)
        shift, spread = jnp.split(each[..., 1:], 2, -1)
        # An object that has not been seen may be anywhere. Unequal widths let the components specialise.
        scale = unit + (1 - tracks.known[..., None, None]) * palette.std[:, None]
        widths = jnp.linspace(-2, 0, self.components)[:, None]
        return Forecast(
            logit=_ODDS * jnp.tanh(3 * raw[..., 0] / _ODDS),
            log_weights=jax.nn.log_softmax(each[..., 0]),
            means=tracks.state[..., None, :] + 0.2 * scale * shift,
            stds=_NOISE + scale * jax.nn.softplus(spread + widths),
        )

    def correct(self, palette: Palette, tracks: Tracks, x: Array, seen: Segments) -> Tracks:
        unit, present, known = _unit(palette), seen.present[..., None], tracks.known[..., None]
        state = jnp.where(present > known, seen.features, tracks.state)
        error = present * (seen.features - state)
        inputs = x, _flat(jnp.arcsinh(10 * error / unit)), _seen(palette, seen)
        y = jax.nn.silu(self.compare(jnp.concatenate(inputs, -1)))
        gain, bias = jnp.split(self._by_object(self.gains(y)), 2, -1)
        errors, units = (jnp.concatenate([part, part[..., POSITION]], -1) for part in (error, unit))
        change = jax.nn.sigmoid(gain + 1) * errors + 0.1 * present * units * bias
        return Tracks(
            memory=recurrent.gated_update(tracks.memory, self.gates(y)),
            state=state + change[..., :FEATURES],
            velocity=tracks.velocity + change[..., FEATURES:],
            known=jnp.maximum(tracks.known, seen.present),
            seen=seen,
        )

    def _by_object(self, outputs: Array) -> Float[Array, "*n k size"]:
        return outputs.reshape(*outputs.shape[:-1], self.objects, -1)
