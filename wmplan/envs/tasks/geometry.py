"""Plane geometry for layouts and clearances."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float


def uniform(key: Array, low: list[float], high: list[float]) -> Float[Array, " n"]:
    return jax.random.uniform(key, (len(low),), minval=jnp.array(low), maxval=jnp.array(high))


def direction(angle: ArrayLike) -> Float[Array, "*n 2"]:
    return jnp.stack([jnp.cos(angle), jnp.sin(angle)], -1)


def rotate(points: Float[Array, "*n 2"], angle: ArrayLike) -> Float[Array, "*n 2"]:
    return points[..., :1] * direction(angle) + points[..., 1:] * direction(angle + jnp.pi / 2)


def length(vectors: Float[Array, "*n 2"]) -> Float[Array, "*n"]:
    return jnp.linalg.norm(vectors, axis=-1)


def on_floor(points: Float[Array, "n 2"]) -> Float[Array, "n 3"]:
    return jnp.pad(points, ((0, 0), (0, 1)))


def to_segment(points: Array, start: Array, end: Array) -> Array:
    """Distance from points to line segments; all three broadcast over leading axes."""
    along = end - start
    share = ((points - start) * along).sum(-1) / (along**2).sum(-1)
    return length(points - start - jnp.clip(share, 0, 1)[..., None] * along)


def between_segments(one: Float[Array, "2 2"], others: Float[Array, "n 2 2"]) -> Float[Array, " n"]:
    """Distance from one segment to each of the others, where they do not cross."""
    from_one = to_segment(one, others[:, :1], others[:, 1:])
    return jnp.minimum(from_one, to_segment(others, one[0], one[1])).min(-1)
