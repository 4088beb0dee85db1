"""The distributions over actions that an actor's outputs stand for."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from wmplan.core.spec import Actions
from wmplan.nn.outputs import UNIFORM_SHARE, one_hot_through, with_uniform

_MIN_STD = 0.1


class Normal(NamedTuple):
    mean: Float[Array, "*n a"]
    std: Float[Array, "*n a"]

    def draw(self, key: Array | None) -> Array:
        """May lie outside [-1, 1]: it is clipped as it takes effect."""
        return self.mean if key is None else self.mean + self.std * jax.random.normal(key, self.mean.shape)

    def log_prob(self, action: Array) -> Float[Array, "*n"]:
        return jax.scipy.stats.norm.logpdf(action, self.mean, self.std).sum(-1)

    def entropy(self) -> Float[Array, "*n"]:
        return (jnp.log(self.std) + jnp.log(2 * jnp.pi * jnp.e) / 2).sum(-1)


class Choice(NamedTuple):
    log_probs: Float[Array, "*n a"]

    def draw(self, key: Array | None) -> Array:
        picked = self.log_probs.argmax(-1) if key is None else jax.random.categorical(key, self.log_probs)
        return one_hot_through(picked, self.log_probs)

    def log_prob(self, action: Array) -> Float[Array, "*n"]:
        return (action * self.log_probs).sum(-1)

    def entropy(self) -> Float[Array, "*n"]:
        return -(jnp.exp(self.log_probs) * self.log_probs).sum(-1)


def output_size(actions: Actions) -> int:
    return actions.size * (1 if actions.discrete else 2)


def distribution(actions: Actions, outputs: Array, uniform_share: float = UNIFORM_SHARE) -> Normal | Choice:
    if actions.discrete:
        return Choice(with_uniform(outputs, uniform_share))
    mean, spread = jnp.split(outputs, 2, -1)
    return Normal(jnp.tanh(mean), _MIN_STD + (1 - _MIN_STD) * jax.nn.sigmoid(spread + 2))
