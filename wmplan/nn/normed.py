"""Layers in DreamerV3's style: linear, RMSNorm, SiLU."""

from typing import Any

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from wmplan.nn.functions import normed_silu, sigmoid
from wmplan.nn.layers import Hidden, Lowerable
from wmplan.nn.products import is_tall, product


def initialiser(scale: float = 1.0) -> nnx.Initializer:
    """A normal cut at two standard deviations, and widened again to the variance scale² / fan-in."""
    return nnx.initializers.variance_scaling(scale**2, "fan_in", "truncated_normal")


class Activation(nnx.Module):
    def __init__(self, size: int, rngs: nnx.Rngs) -> None:
        self.norm = nnx.RMSNorm(size, rngs=rngs)  # it only holds the scale, under its stored name

    def __call__(self, x: Array) -> Array:
        assert self.norm.scale is not None
        return normed_silu(x, self.norm.scale[...])


class Chain(nnx.Module):
    """Modules in a row, named and not numbered, so that their weights are plain dicts with text keys."""

    def __init__(self, modules: list[nnx.Module]) -> None:
        self.steps = nnx.Dict({f"step{i}": module for i, module in enumerate(modules)})

    def in_order(self) -> list[Any]:
        return [self.steps[f"step{i}"] for i in range(len(self.steps))]

    def __call__(self, x: Array) -> Array:
        return _through(self.in_order(), x)


def _through(modules: list[Any], x: Array) -> Array:
    for module in modules:
        x = module(x)
    return x


class Stack(Chain):
    def __init__(self, inputs: int, width: int, depth: int, rngs: nnx.Rngs) -> None:
        modules: list[nnx.Module] = []
        for size in [inputs, *[width] * (depth - 1)]:
            modules += [
                Hidden(size, width, kernel_init=initialiser(), dot_general=product, rngs=rngs),
                Activation(width, rngs),
            ]
        super().__init__(modules)
        self.outputs = width


class NormedMlp(nnx.Module):
    def __init__(
        self, inputs: int, width: int, depth: int, outputs: int, rngs: nnx.Rngs, out_scale: float = 1.0
    ) -> None:
        self.hidden = Stack(inputs, width, depth, rngs)
        self.out = nnx.Linear(
            width, outputs, kernel_init=initialiser(out_scale), dot_general=product, rngs=rngs
        )

    def __call__(self, x: Array) -> Array:
        if x.ndim <= 2:
            return self.out(self.hidden(x))
        # XLA's CPU kernels are several times slower on more than two axes.
        return self(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], -1)

    def project(self, x: Float[Array, "*n inputs"]) -> Float[Array, "*n width"]:
        """The first layer's product, which is most of the work when the input is wide."""
        return self.hidden.in_order()[0](x)

    def finish(self, projected: Float[Array, "*n width"]) -> Float[Array, "*n outputs"]:
        """The rest of the network, after `project`."""
        rows = _through(self.hidden.in_order()[1:], projected.reshape(-1, projected.shape[-1]))
        return self.out(rows).reshape(*projected.shape[:-1], -1)


class BlockLinear(nnx.Module, Lowerable):
    """Block-diagonal: each of `blocks` equal slices of the input has its own slice of the output."""

    def __init__(self, inputs: int, outputs: int, blocks: int, rngs: nnx.Rngs) -> None:
        # The fan-in is the whole input's, as in the published code.
        shape = blocks, inputs // blocks, outputs // blocks
        self.kernel = nnx.Param(initialiser()(rngs.params(), shape))
        self.bias = nnx.Param(jnp.zeros(outputs))

    def __call__(self, x: Array) -> Array:
        kernel = self.kernel[...]
        return _from_blocks(self.product(_to_blocks(x, len(kernel)), kernel), x.shape[:-1]) + self.bias[...]

    def product(self, x: Array, kernel: Array) -> Array:
        x, kernel = jnp.asarray(x, self.dtype), jnp.asarray(kernel, self.dtype)
        return (product(x, kernel) if kernel.ndim == 2 else x @ kernel).astype(jnp.float32)


# With the blocks as the first axis, XLA multiplies them without a transpose.
def _to_blocks(x: Float[Array, "*n size"], blocks: int) -> Float[Array, "blocks rows slice"]:
    return x.reshape(-1, blocks, x.shape[-1] // blocks).swapaxes(0, 1)


def _from_blocks(x: Float[Array, "blocks rows slice"], batch: tuple[int, ...]) -> Float[Array, "*n size"]:
    return x.swapaxes(0, 1).reshape(*batch, -1)


class BlockGru(nnx.Module):
    """A GRU whose blocks are coupled only through a narrow embedding of the whole state."""

    def __init__(
        self, size: int, inputs: tuple[int, ...], hidden: int, blocks: int, depth: int, rngs: nnx.Rngs
    ) -> None:
        self.blocks = blocks
        self.embed = nnx.Dict({f"input{i}": Stack(n, hidden, 1, rngs) for i, n in enumerate((size, *inputs))})
        modules: list[nnx.Module] = []
        for width in [size + blocks * hidden * len(self.embed), *[size] * (depth - 1)]:
            modules += [BlockLinear(width, size, blocks, rngs), Activation(size, rngs)]
        self.gates = Chain([*modules, BlockLinear(size, 3 * size, blocks, rngs)])

    def __call__(self, state: Float[Array, "*n size"], *inputs: Array) -> Float[Array, "*n size"]:
        batch = state.shape[:-1]
        shared = jnp.concatenate([self.embed[f"input{i}"](x) for i, x in enumerate((state, *inputs))], -1)
        first, *middle, last = self.gates.in_order()
        # Each block reads its slice of the state and all of `shared`. The second is one dense product.
        own, common = jnp.split(first.kernel[...], [state.shape[-1] // self.blocks], 1)
        x = first.product(shared, common.swapaxes(0, 1).reshape(shared.shape[-1], -1)) + first.bias[...]
        kernel, bias = last.kernel[...], last.bias[...].reshape(self.blocks, -1)
        if is_tall(state):  # block by block, which needs no transposes and vectorises well
            slices = jnp.split(state, self.blocks, -1)
            x = _through(middle, x + jnp.concatenate(list(map(first.product, slices, own)), -1))
            gates = map(jnp.add, map(last.product, jnp.split(x, self.blocks, -1), kernel), bias)
            return jnp.concatenate(list(map(_gated, slices, gates)), -1)
        blocks = _to_blocks(state, self.blocks)
        x = _to_blocks(_through(middle, x + _from_blocks(first.product(blocks, own), batch)), self.blocks)
        return _from_blocks(_gated(blocks, last.product(x, kernel) + bias[:, None]), batch)


def _gated(state: Array, gates: Array) -> Array:
    reset, candidate, update = jnp.split(gates, 3, -1)
    update = sigmoid(update - 1)
    return update * jnp.tanh(sigmoid(reset) * candidate) + (1 - update) * state
