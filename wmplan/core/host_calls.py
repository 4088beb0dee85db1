"""Compiles a function whose model runs on the host, so that the model itself runs in ordinary Python.

Such a function calls the model through `jax.pure_callback`. Under `jax.jit` the callback runs inside XLA's
program, where an exception loses its type, Ctrl-C is not delivered, and a model that itself uses JAX can
deadlock. So the traced program is cut at each callback, and only the stretches between them are compiled.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import JaxprEqn, Literal, Var

from wmplan.core import optional

Program = Callable[..., Sequence[Any]]  # from flat arguments to flat results


def compiler(part: object) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`jax.jit`, or its counterpart if `part`, a model or an agent, runs on the host."""
    return _Staged if optional.runs_on_host(part) else jax.jit


class _Staged:
    """Traces once for each set of shapes, as `jax.jit` does."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._programs: dict[object, tuple[Program, Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        shapes = structure, tuple((np.shape(leaf), getattr(leaf, "dtype", type(leaf))) for leaf in leaves)
        if shapes not in self._programs:
            traced, result = jax.make_jaxpr(self._function, return_shape=True)(*arguments)
            self._programs[shapes] = _program(traced), jax.tree.structure(result)
        program, result_structure = self._programs[shapes]
        return jax.tree.unflatten(result_structure, program(*leaves))


class _Stage(NamedTuple):
    run: Program
    inputs: Sequence[Var | Literal]
    outputs: Sequence[Var]


def _program(closed: Any) -> Program:
    """`closed` is a jaxpr with its constants."""
    jaxpr = closed.jaxpr
    stages: list[_Stage] = []
    done = 0
    for is_lifted, group in groupby(jaxpr.eqns, _is_lifted):
        equations = list(group)
        done += len(equations)
        if is_lifted:
            stages += [_Stage(_lifted(equation), equation.invars, equation.outvars) for equation in equations]
        else:
            later = [var for equation in jaxpr.eqns[done:] for var in equation.invars]
            stages.append(_compiled(jaxpr, equations, [*later, *jaxpr.outvars]))
    constants = dict(zip(jaxpr.constvars, closed.consts, strict=True))

    def run(*arguments: Any) -> list[Any]:
        values = constants | dict(zip(jaxpr.invars, arguments, strict=True))

        def read(var: Var | Literal) -> Any:
            return np.asarray(var.val, var.aval.dtype) if isinstance(var, Literal) else values[var]  # type: ignore[attr-defined]

        for stage in stages:
            values.update(zip(stage.outputs, stage.run(*map(read, stage.inputs)), strict=True))
        return list(map(read, jaxpr.outvars))

    return run


def _is_lifted(equation: JaxprEqn) -> bool:
    """A callback in any other construct, such as a `while_loop`, stays inside XLA's program."""
    if equation.primitive.name in ("scan", "jit"):
        return any(map(_is_lifted, equation.params["jaxpr"].jaxpr.eqns))
    return equation.primitive.name == "pure_callback"


def _compiled(jaxpr: Any, equations: list[JaxprEqn], needed: Sequence[Var | Literal]) -> _Stage:
    made = {var for equation in equations for var in equation.outvars}
    read = _variables([var for equation in equations for var in equation.invars])
    inputs = [var for var in read if var not in made]
    outputs = [var for var in _variables(needed) if var in made]
    part = jaxpr.replace(
        constvars=[],
        invars=inputs,
        outvars=outputs,
        eqns=equations,
        debug_info=jaxpr.debug_info.with_unknown_names(),
    )
    return _Stage(jax.jit(partial(jax.core.eval_jaxpr, part, [])), inputs, outputs)


def _variables(atoms: Sequence[Var | Literal]) -> list[Var]:
    return list(dict.fromkeys(atom for atom in atoms if not isinstance(atom, Literal)))


def _lifted(equation: JaxprEqn) -> Program:
    if equation.primitive.name == "pure_callback":
        return lambda *arguments: equation.params["callback"](*map(np.asarray, arguments))
    return _loop(equation) if equation.primitive.name == "scan" else _program(equation.params["jaxpr"])


def _loop(scan: JaxprEqn) -> Program:
    """A scan as a Python loop. Its inputs are constants, carries and rows; its outputs carries and rows."""
    closed = scan.params["jaxpr"]
    body = _program(closed)
    order = -1 if scan.params["reverse"] else 1

    def unstacked(outer: Sequence[Any], inner: Sequence[Any]) -> int:
        return sum(a.aval.ndim == b.aval.ndim for a, b in zip(outer, inner, strict=True))

    carries = unstacked(scan.outvars, closed.jaxpr.outvars)
    first_column = unstacked(scan.invars, closed.jaxpr.invars)

    def run(*arguments: Any) -> list[Any]:
        constants = arguments[: first_column - carries]
        carry = arguments[len(constants) : first_column]
        columns = [x if _is_key(x) else np.asarray(x) for x in arguments[first_column:]]
        rows = []
        for step in range(scan.params["length"])[::order]:
            results = body(*constants, *carry, *(column[step] for column in columns))
            carry = tuple(results[:carries])
            rows.append(results[carries:])
        stacked = [(jnp if _is_key(x[0]) else np).stack(x) for x in zip(*rows[::order], strict=True)]
        return [*carry, *stacked]

    return run


def _is_key(array: Any) -> bool:
    """NumPy cannot hold a random key."""
    return jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
