"""TD-MPC2's SimNorm (Hansen et al., 2024). It bounds a latent, and so what every network reads."""

import jax.numpy as jnp
from jaxtyping import Array, Float

GROUP = 8  # channels in each softmax
_LOGIT_LIMIT = 30.0


def simplices(latent: Float[Array, "*n size"]) -> Float[Array, "*n size"]:
    """A softmax over each group of channels."""
    # A group takes one channel from each slice, since XLA is slow to reduce a short last axis.
    odds = jnp.split(jnp.exp(latent.clip(-_LOGIT_LIMIT, _LOGIT_LIMIT)), GROUP, -1)
    total = sum(odds)
    return jnp.concatenate([part / total for part in odds], -1)
