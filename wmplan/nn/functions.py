"""Functions of a layer's outputs, in forms that are fast on a CPU."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

_NORM_EPSILON = 1e-4


def sigmoid(x: Array) -> Array:
    """Through tanh, which a CPU computes and differentiates faster than the usual form."""
    return 0.5 + 0.5 * jnp.tanh(0.5 * x)


@jax.custom_jvp
def arcsinh(x: Array) -> Array:
    """Unlike `jnp.arcsinh`, XLA vectorises it. Near 0 its error is 1e-7, and not relative to the result."""
    size = jnp.log(jnp.abs(x) + jnp.sqrt(x * x + 1))
    return jnp.where(x < 0, -size, size)


arcsinh.defjvps(lambda change, _, x: change * jax.lax.rsqrt(x * x + 1))


@jax.custom_vjp
def normed_silu(x: Float[Array, "*n size"], scale: Float[Array, " size"]) -> Float[Array, "*n size"]:
    """RMSNorm and then SiLU. Its gradient keeps only `x`, and reads it in fewer passes than JAX's own."""
    return _normed_silu(x, scale)[0]


def _normed_silu(x: Array, scale: Array) -> tuple[Array, tuple[Array, Array, Array]]:
    inverse_rms = jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + _NORM_EPSILON)
    y = x * (inverse_rms * scale)
    return y * sigmoid(y), (x, inverse_rms, scale)


def _normed_silu_gradients(saved: tuple[Array, Array, Array], change: Array) -> tuple[Array, Array]:
    x, inverse_rms, scale = saved
    normed = x * inverse_rms
    y = normed * scale
    gate = sigmoid(y)
    of_y = change * gate * (1 + y * (1 - gate))
    of_scale = of_y * normed
    # The norm cancels this part. As a product, it is faster than as a mean.
    along_x = (of_scale @ scale / len(scale))[..., None]
    return inverse_rms * (of_y * scale - normed * along_x), of_scale.reshape(-1, len(scale)).sum(0)


normed_silu.defvjp(_normed_silu, _normed_silu_gradients)
