"""Denoises a frame by copying pixels from the frame before it, as CDNA moves them (Finn et al., 2016).

A small network cannot carry a whole frame through its patches. It only has to say where pixels come from.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

NEIGHBOURS = 9
_TAILS = 8  # a power stands in for the Gaussian's exponential, which would take most of the time on a CPU


def posterior_mean(
    last: Float[Array, "n c h w"],
    new: Float[Array, "n c h w"],
    kernel: Float[Array, "9 n 1 h w"],
    odds: Float[Array, "n 1 h w"],
    noisy: Float[Array, "n c h w"],
    variance: Float[Array, " n"],
) -> Float[Array, "n c h w"]:
    """Each pixel has one of ten colours: those of its 3 x 3 neighbourhood in `last`, or that in `new`.

    `kernel` and `odds` are their prior weights. `noisy` is the frame with noise of this `variance` added.
    """
    padded = jnp.pad(last, ((0, 0), (0, 0), (1, 1), (1, 1)), "edge")
    scale = 1 / (2 * _TAILS * variance[:, None, None, None])

    def weight(prior: Array, colour: Array) -> Float[Array, "n 1 h w"]:
        distance = sum(jnp.split((colour - noisy) ** 2, noisy.shape[1], 1))
        return prior / (1 + scale * distance) ** _TAILS

    def add(sums: tuple[Array, Array], neighbour: tuple[Array, Array]) -> tuple[tuple[Array, Array], None]:
        index, prior = neighbour
        colour = jax.lax.dynamic_slice(padded, (0, 0, *divmod(index, 3)), last.shape)
        own = weight(prior, colour)
        return (sums[0] + own * colour, sums[1] + own), None

    # Unrolled, XLA merges the inputs' transposes into every term, which is several times as slow on a CPU.
    weighted, total = jax.lax.scan(add, (0 * last, 0 * odds), (jnp.arange(NEIGHBOURS), kernel))[0]
    own = weight(odds, new)
    return (weighted + own * new) / (total + own)
