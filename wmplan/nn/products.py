"""A layer's matrix product, laid out as XLA's CPU kernels are fastest."""

import math
from typing import Any

import jax
from jax.lax import optimization_barrier
from jaxtyping import Array, Float

from wmplan.core import hardware

_MANY_ROWS = 128


def is_tall(x: Float[Array, "*n i"]) -> bool:
    """Whether a CPU has so many rows to multiply that layout matters more than the count of calls."""
    return not hardware.on_accelerator() and math.prod(x.shape[:-1]) >= _MANY_ROWS


def product(x: Float[Array, "*n i"], kernel: Float[Array, "i o"], *_: Any, **__: Any) -> Float[Array, "*n o"]:
    """`x @ kernel`. It takes the arguments of `dot_general`, so that a Flax layer can call it."""
    if not is_tall(x):
        return x @ kernel
    return _tall_product(x.reshape(-1, x.shape[-1]), kernel).reshape(*x.shape[:-1], -1)


def _as_convolution(x: Float[Array, "n i"], kernel: Float[Array, "i o"]) -> Float[Array, "n o"]:
    """XLA gives a convolution to Eigen, which on two cores is a third faster than its kernel for products."""
    layout = "NWC", "WIO", "NWC"
    return jax.lax.conv_general_dilated(x[None], kernel[None], (1,), "VALID", dimension_numbers=layout)[0]


def _gradients(saved: tuple[Array, Array], change: Array) -> tuple[Array, Array]:
    """Left to itself, XLA sums over the rows of `x.T @ change` at half the speed of a plain product."""
    x, kernel = saved
    of_x = _as_convolution(change, optimization_barrier(kernel.T))
    # The narrower of the two is transposed. In a tie it is `x`, since the result then needs no transpose.
    if x.shape[1] <= change.shape[1]:
        return of_x, _as_convolution(optimization_barrier(x.T), change)
    return of_x, optimization_barrier(_as_convolution(optimization_barrier(change.T), x)).T


_tall_product = jax.custom_vjp(_as_convolution)
_tall_product.defvjp(lambda x, kernel: (_as_convolution(x, kernel), (x, kernel)), _gradients)
