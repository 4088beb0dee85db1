"""Layers in DreamerV3's manner: linear, RMSNorm, SiLU."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float


def initialiser(scale: float = 1.0) -> nnx.Initializer:
    """A normal cut at two standard deviations, and widened again to the variance scale² / fan-in."""
    return nnx.initializers.variance_scaling(scale**2, "fan_in", "truncated_normal")


class Activation(nnx.Module):
    def __init__(self, size: int, rngs: nnx.Rngs) -> None:
        self.norm = nnx.RMSNorm(size, epsilon=1e-4, rngs=rngs)

    def __call__(self, x: Array) -> Array:
        return jax.nn.silu(self.norm(x))


class Chain(nnx.Module):
    """Modules in a row, named and not numbered, so that their weights are plain dicts with text keys."""

    def __init__(self, modules: list[nnx.Module]) -> None:
        self.steps = nnx.Dict({f"step{i}": module for i, module in enumerate(modules)})

    def __call__(self, x: Array) -> Array:
        for i in range(len(self.steps)):
            x = self.steps[f"step{i}"](x)
        return x


class Stack(Chain):
    def __init__(self, inputs: int, width: int, depth: int, rngs: nnx.Rngs) -> None:
        modules: list[nnx.Module] = []
        for size in [inputs, *[width] * (depth - 1)]:
            modules += [
                nnx.Linear(size, width, kernel_init=initialiser(), rngs=rngs),
                Activation(width, rngs),
            ]
        super().__init__(modules)
        self.outputs = width


class NormedMlp(nnx.Module):
    def __init__(
        self, inputs: int, width: int, depth: int, outputs: int, rngs: nnx.Rngs, out_scale: float = 1.0
    ) -> None:
        self.hidden = Stack(inputs, width, depth, rngs)
        self.out = nnx.Linear(width, outputs, kernel_init=initialiser(out_scale), rngs=rngs)

    def __call__(self, x: Array) -> Array:
        return self.out(self.hidden(x))


class BlockLinear(nnx.Module):
    """Block-diagonal: each of `blocks` equal slices of the input has its own slice of the output."""

    def __init__(self, inputs: int, outputs: int, blocks: int, rngs: nnx.Rngs) -> None:
        # The fan-in is the whole input's, as in the published code.
        shape = blocks, inputs // blocks, outputs // blocks
        self.kernel = nnx.Param(initialiser()(rngs.params(), shape))
        self.bias = nnx.Param(jnp.zeros(outputs))

    def __call__(self, x: Array) -> Array:
        kernel, batch = self.kernel[...], x.shape[:-1]
        y = jnp.einsum("...bi,bio->...bo", x.reshape(*batch, *kernel.shape[:2]), kernel)
        return y.reshape(*batch, -1) + self.bias[...]


class BlockGru(nnx.Module):
    """A GRU whose blocks hear of each other only through a narrow embedding of the whole state."""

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
        slices = state.reshape(*batch, self.blocks, -1)
        joined = jnp.concatenate([slices, jnp.repeat(shared[..., None, :], self.blocks, -2)], -1)
        gates = self.gates(joined.reshape(*batch, -1)).reshape(*batch, self.blocks, -1)
        reset, candidate, update = jnp.split(gates, 3, -1)
        update = jax.nn.sigmoid(update - 1)
        slices = update * jnp.tanh(jax.nn.sigmoid(reset) * candidate) + (1 - update) * slices
        return slices.reshape(state.shape)
