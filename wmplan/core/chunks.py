"""Calls of a fixed size, so that any amount of work shares one compilation and bounded memory."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np


def padded(array: np.ndarray, length: int) -> np.ndarray:
    """The first `length` rows, repeating the last where there are too few."""
    return array[np.minimum(np.arange(length), len(array) - 1)]


def in_chunks(function: Callable[..., Any], *arguments: Any, size: int) -> Any:
    """Every array in the arguments and the result has the same first axis."""
    count = len(jax.tree.leaves(arguments)[-1])
    parts = [
        function(*jax.tree.map(lambda x, start=start: padded(x[start:], size), arguments))
        for start in range(0, count, size)
    ]
    return jax.tree.map(lambda *x: np.concatenate(x)[:count], *parts)


def scan_in_chunks(function: Callable[..., Any], carry: Any, rows: Any, size: int = 1024) -> Any:
    """`function` takes a carry and some rows, and returns the next carry and a result for each row."""

    def carrying(chunk: Any) -> Any:
        nonlocal carry
        carry, result = function(carry, chunk)
        return jax.device_get(result)

    return in_chunks(carrying, rows, size=size)
