"""The distribution of the stochastic state."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier, stop_gradient
from jaxtyping import Array, Float

from wmplan.nn.outputs import UNIFORM_SHARE, one_hot_through, with_uniform


class Categorical(NamedTuple):
    """Several one-hot variables. A sample is flat, and passes gradients straight through."""

    logits: Float[Array, "*n latents classes"]

    @classmethod
    def of(cls, logits: Float[Array, "*n stoch"], classes: int) -> "Categorical":
        return cls(logits.reshape(*logits.shape[:-1], -1, classes))

    @property
    def log_probs(self) -> Float[Array, "*n latents classes"]:
        return with_uniform(self.logits)

    @staticmethod
    def noise(key: Array, shape: tuple[int, ...]) -> Array:
        return jax.random.uniform(key, shape)

    def sample(self, noise: Float[Array, "*n latents"]) -> Float[Array, "*n stoch"]:
        """Inverts the cumulative distribution, which takes one random number for each variable."""
        classes = self.logits.shape[-1]
        # With the few classes as the first axis, a CPU vectorises over the variables.
        by_class = optimization_barrier(stop_gradient(self.logits).reshape(-1, classes).T)
        odds = optimization_barrier(jnp.exp(by_class - by_class.max(0)))
        sums = jnp.matmul(np.tri(classes, dtype=np.float32), odds, precision="highest")
        even = np.arange(1, classes, dtype=np.float32)[:, None] / classes
        below = (1 - UNIFORM_SHARE) * sums[:-1] / sums[-1] + UNIFORM_SHARE * even
        return self._one_hot((below <= noise.ravel()).sum(0).reshape(noise.shape))

    def draw(self, key: Array | None) -> Float[Array, "*n stoch"]:
        """Without a key it gives the mode, because the layers are trained on one-hot samples only."""
        if key is None:
            return self._one_hot(self.logits.argmax(-1))
        return self.sample(self.noise(key, self.logits.shape[:-1]))

    def _one_hot(self, picked: Array) -> Float[Array, "*n stoch"]:
        return one_hot_through(picked, self.log_probs).reshape(*picked.shape[:-1], -1)

    def kl(self, other: "Categorical") -> Array:
        """KL(self || other), by variable."""
        return (jnp.exp(self.log_probs) * (self.log_probs - other.log_probs)).sum(-1)
