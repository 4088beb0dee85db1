"""Shapes in observation space that a step's path may enter, learned from a collision flag."""

from itertools import islice

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

_FACETS = 4
_ALONG = 0.0, 0.5, 1.0  # shares of a step at which its path is tested
_ROUNDING = 0.1  # keeps a distance's gradient finite inside a shape
_SOFTNESS = 0.3
_KNEE = 0.2  # of an input's weight: the penalty is linear below it and logarithmic above


class Polytopes(nnx.Module):
    """Convex shapes with round corners: each is the points within a radius of a few half-spaces' overlap.

    A wall, a box and a disc around a moving point are all such shapes in a linear view of the input.
    """

    def __init__(self, inputs: int, count: int, rngs: nnx.Rngs) -> None:
        self.normals = nnx.Param(
            jax.random.normal(rngs.params(), (inputs, _FACETS, count)) / (6 * inputs**0.5)
        )
        self.offsets = nnx.Param(0.1 * jax.random.normal(rngs.params(), (_FACETS, count)))
        # Measured from a centre of its own, a shape stays in place while its facets turn and sharpen.
        self.centres = nnx.Param(jax.random.normal(rngs.params(), (inputs, 1, count)))
        # One gate for all facets lets a shape take up or drop an input quickly.
        self.log_gates = nnx.Param(jnp.zeros((inputs, 1, count)))
        self.radii = nnx.Param(jnp.ones(count))
        self.log_sharpness = nnx.Param(jnp.zeros(count))

    def _kernel(self) -> Float[Array, "inputs facets count"]:
        return self.normals[...] * jnp.exp(jax.nn.elu(2 * self.log_gates[...]))

    def _facets(self, point: Float[Array, "*n i"]) -> list[Float[Array, "*n count"]]:
        """How far outside each facet a point lies. Separate arrays are faster on a CPU than one axis more."""
        kernel = 3 * self._kernel()
        offsets = 3 * self.offsets[...] - (kernel * self.centres[...]).sum(0)
        return [point @ kernel[:, facet] + offsets[facet] for facet in range(_FACETS)]

    def _logit(self, squared_distance: Array) -> Array:
        distance = jnp.sqrt(squared_distance + _ROUNDING)
        return 4 * jnp.exp(3 * self.log_sharpness[...]) * (self.radii[...] - distance)

    def __call__(self, start: Float[Array, "*n i"], end: Float[Array, "*n i"]) -> Float[Array, "*n count"]:
        """The logit that the straight path between two points enters each shape."""
        ends = list(zip(self._facets(start), self._facets(end), strict=True))
        squares = [sum(jax.nn.relu(a + share * (b - a)) ** 2 for a, b in ends) for share in _ALONG]
        return self._logit(jax.tree.reduce(jnp.minimum, squares))

    def contain(self, point: Float[Array, "*n i"]) -> Float[Array, "*n count"]:
        """The logit that a point is in each shape. Facets that it lies well inside keep a small gradient."""
        outside = (jax.nn.squareplus(facet, _SOFTNESS) ** 2 for facet in self._facets(point))
        return self._logit(jax.tree.reduce(jnp.add, list(outside)))

    def input_norm(self) -> Float[Array, ""]:
        """A group penalty that makes each shape read few inputs, and hardly shrinks those that it keeps."""
        norms = jnp.sqrt((self._kernel() ** 2).sum(1) + 1e-8)
        return _KNEE * jnp.log1p(norms / _KNEE).sum()


class Discs(nnx.Module):
    """Discs around the points that an observation lists, a point being two neighbouring inputs.

    Envs give an obstacle as its offset from the agent, or as a position beside the agent's own. So each
    point has a disc around the origin, and some have one around another point. Among dozens of inputs,
    `Polytopes` would need many collisions to find each of them.
    """

    def __init__(self, inputs: int, pairs: int) -> None:
        """`pairs` limits the discs around other points. The first inputs, often the agent's, come first."""
        self.pairs = tuple(islice(((i, j) for i in range(inputs) for j in range(i + 2, inputs - 1)), pairs))
        self.count = inputs - 1 + len(self.pairs)
        self.log_scales = nnx.Param(jnp.zeros((2, self.count)))
        self.radii = nnx.Param(jnp.zeros(self.count))
        self.log_sharpness = nnx.Param(jnp.zeros(self.count))

    def _views(self, unit: Float[Array, " i"]) -> Float[Array, "2 i count"]:
        """Maps the inputs to the two parts of each disc's offset, in typical steps."""
        size, (first, second) = len(unit), np.array(self.pairs, int).reshape(-1, 2).T
        axes = np.eye(size, dtype=np.float32)
        parts = np.stack([axes[:, :-1], axes[:, 1:]])
        between = parts[..., first] - parts[..., second]
        step = jnp.sqrt(unit**2 @ np.abs(between).sum(0))
        views = jnp.concatenate([parts / unit[:, None], between / step], -1)
        return views * jnp.exp(self.log_scales[...])[:, None]

    def __call__(
        self, start: Float[Array, "*n i"], end: Float[Array, "*n i"], unit: Float[Array, " i"]
    ) -> Float[Array, "*n count"]:
        """The logit that the straight path between two inputs enters each disc. `unit` is a typical step."""
        # These products subtract raw coordinates, of which a GPU's default TF32 keeps about three digits.
        with jax.default_matmul_precision("highest"):
            (x, dx), (y, dy) = ((start @ view, (end - start) @ view) for view in self._views(unit))
        nearest = jax.lax.stop_gradient(jnp.clip(-(x * dx + y * dy) / (dx**2 + dy**2 + 1e-6), 0, 1))
        distance = jnp.sqrt((x + nearest * dx) ** 2 + (y + nearest * dy) ** 2 + _ROUNDING / 10)
        return 2 * jnp.exp(3 * self.log_sharpness[...]) * (1 + 3 * self.radii[...] - distance)
