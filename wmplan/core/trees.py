"""Indexing, concatenation and digests of pytrees of arrays, on the host."""

import hashlib
from collections.abc import Sequence
from typing import Any, TypeVar

import jax
import numpy as np

Tree = TypeVar("Tree")


def tree_index(tree: Tree, *index: Any) -> Tree:
    """Applies the same NumPy index to every leaf."""
    return jax.tree.map(lambda x: x[index], tree)


def tree_concat(trees: Sequence[Tree], axis: int = 0) -> Tree:
    return jax.tree.map(lambda *x: np.concatenate(x, axis), *trees)


def tree_digest(tree: Any) -> str:
    return hashlib.sha256(b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(tree))).hexdigest()
