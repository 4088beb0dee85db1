"""Layers, and the bridge from Flax modules to plain dicts of weights."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from wmplan.core.protocols import Weights

Module = TypeVar("Module", bound=nnx.Module)


def zero_linear(inputs: int, outputs: int, rngs: nnx.Rngs) -> nnx.Linear:
    """Starts at zero, so that a residual connection starts as the identity."""
    return nnx.Linear(inputs, outputs, kernel_init=nnx.initializers.zeros, rngs=rngs)


class Lowerable:
    """A layer whose matrix product may be computed in a lower precision. What it returns is float32."""

    dtype: Any = None


class Hidden(nnx.Linear, Lowerable):
    def __call__(self, inputs: Array, *rest: Any, **options: Any) -> Array:
        return super().__call__(inputs, *rest, **options).astype(jnp.float32)


class Mlp(nnx.Module):
    def __init__(self, inputs: int, hidden: list[int], outputs: int, rngs: nnx.Rngs) -> None:
        sizes = [inputs, *hidden]
        self.layers = nnx.Dict(
            {f"layer{i}": Hidden(*pair, rngs=rngs) for i, pair in enumerate(pairwise(sizes))}
        )
        self.out = zero_linear(sizes[-1], outputs, rngs)

    def __call__(self, x: Array) -> Array:
        for i in range(len(self.layers)):
            x = jax.nn.relu(self.layers[f"layer{i}"](x))
        return self.out(x)


class Regions(nnx.Module):
    """The logit of being inside any of several soft balls, each in its own linear view of the input.

    It learns an obstacle's shape from a few hundred collisions, which an MLP would only memorise.
    """

    def __init__(self, inputs: int, count: int, rngs: nnx.Rngs) -> None:
        start = nnx.initializers.variance_scaling(0.25, "fan_in", "normal")
        self.views = nnx.Linear(inputs, 3 * count, kernel_init=start, rngs=rngs)
        self.radii = nnx.Param(jnp.ones(count))

    def __call__(self, x: Array) -> Array:
        return jax.nn.logsumexp(self.each(x)[0], -1)

    def each(self, x: Array) -> tuple[Array, list[Array]]:
        """The logit of being inside each ball, and the three parts of the direction out of it."""
        parts = jnp.split(self.views(x), 3, -1)
        distances = jnp.sqrt(sum(part**2 for part in parts) + 0.1)
        return 4 * (self.radii[...] - distances), [part / distances for part in parts]

    def l1_norm(self) -> Array:
        """A penalty that makes each ball read few inputs."""
        return jnp.abs(self.views.kernel[...]).sum()


class Rebound(nnx.Module):
    """A contact residual along each region's outward normal, from the depth and speed of entering it."""

    def __init__(self, regions: int, outputs: int, rngs: nnx.Rngs) -> None:
        self.push = zero_linear(9 * regions, outputs, rngs)

    def __call__(self, before: Array, after: Array, outward: list[Array]) -> Array:
        """`before` and `after` are the logits of being inside each region, around the step."""
        inside = jax.nn.sigmoid(after)
        sizes = inside, jax.nn.relu(after), inside * (after - before)
        # The gain is there because a rebound is several times an ordinary step's change.
        return 5 * self.push(jnp.concatenate([size * part for size in sizes for part in outward], -1))


class Network(Generic[Module]):
    """A module's structure without its weights, which cross `jit` far faster as plain dicts."""

    def __init__(self, build: Callable[[nnx.Rngs], Module]) -> None:
        self._build = build
        self._shapes = nnx.eval_shape(lambda: build(nnx.Rngs(0)))
        self._graph = nnx.graphdef(self._shapes)

    def compute_in(self, dtype: str) -> None:
        """Sets the precision of the hidden layers. Weights, norms, states and outputs stay float32."""
        for _, module in nnx.iter_modules(self._shapes):
            if isinstance(module, Lowerable):
                module.dtype = jnp.dtype(dtype)
        self._graph = nnx.graphdef(self._shapes)

    def init(self, key: Array) -> Weights:
        return nnx.to_pure_dict(nnx.state(self._build(nnx.Rngs(key))))

    def bind(self, weights: Weights) -> Module:
        return nnx.merge(self._graph, weights)
