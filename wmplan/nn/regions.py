"""Soft regions, which learn an obstacle's shape from the few collisions that an MLP would memorise.

Each region is the points within a radius of a core, and gives the logit of being inside it.
"""

from itertools import islice

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

_FACETS = 4
_ALONG = 0.0, 0.5, 1.0  # shares of a step at which its path is tested
_ROUNDING = 0.1  # keeps a distance's gradient finite at the core
_SOFTNESS = 0.3
_KNEE = 0.2  # of an input's weight: the penalty is linear below it and logarithmic above


def _distance(squared: Array | float, rounding: float = _ROUNDING) -> Array:
    return jnp.sqrt(squared + rounding)


def _logit(distance: Array, radius: Array, sharpness: Array | float = 4) -> Array:
    return sharpness * (radius - distance)


class Balls(nnx.Module):
    """Each ball lies in its own three-dimensional linear view of the input."""

    def __init__(self, inputs: int, count: int, rngs: nnx.Rngs) -> None:
        start = nnx.initializers.variance_scaling(0.25, "fan_in", "normal")
        self.views = nnx.Linear(inputs, 3 * count, kernel_init=start, rngs=rngs)
        self.radii = nnx.Param(jnp.ones(count))

    def __call__(self, point: Float[Array, "*n i"]) -> tuple[Float[Array, "*n count"], list[Array]]:
        """The logit of being inside each ball, and the three parts of the direction out of it."""
        parts = jnp.split(self.views(point), 3, -1)
        distance = _distance(sum(part**2 for part in parts))
        return _logit(distance, self.radii[...]), [part / distance for part in parts]

    def input_norm(self) -> Float[Array, ""]:
        """A penalty that makes each ball read few inputs."""
        return jnp.abs(self.views.kernel[...]).sum()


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

    def _inside(self, squared_distance: Array) -> Array:
        return _logit(_distance(squared_distance), self.radii[...], 4 * jnp.exp(3 * self.log_sharpness[...]))

    def __call__(self, start: Float[Array, "*n i"], end: Float[Array, "*n i"]) -> Float[Array, "*n count"]:
        """The logit that the straight path between two points enters each shape."""
        ends = list(zip(self._facets(start), self._facets(end), strict=True))
        squares = [sum(jax.nn.relu(a + share * (b - a)) ** 2 for a, b in ends) for share in _ALONG]
        return self._inside(jax.tree.reduce(jnp.minimum, squares))

    def contain(self, point: Float[Array, "*n i"]) -> Float[Array, "*n count"]:
        """The logit that a point is in each shape. Facets that it lies well inside keep a small gradient."""
        outside = (jax.nn.squareplus(facet, _SOFTNESS) ** 2 for facet in self._facets(point))
        return self._inside(jax.tree.reduce(jnp.add, list(outside)))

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
        first, second = np.array(self.pairs, int).reshape(-1, 2).T
        axes = np.eye(len(unit), dtype=np.float32)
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
        distance = _distance((x + nearest * dx) ** 2 + (y + nearest * dy) ** 2, _ROUNDING / 10)
        return _logit(distance, 1 + 3 * self.radii[...], 2 * jnp.exp(3 * self.log_sharpness[...]))
