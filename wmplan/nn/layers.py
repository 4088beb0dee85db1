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
