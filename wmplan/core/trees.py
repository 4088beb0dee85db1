"""Building, indexing, concatenation and digests of pytrees of arrays, on the host."""

import hashlib
from collections.abc import Sequence
from typing import Any, TypeVar

import jax
import numpy as np

Tree = TypeVar("Tree")


def tree_from_paths(leaves: dict[tuple[str, ...], Any], kind: Any = dict) -> Any:
    """Nested mappings of the type `kind`, or the leaf itself if its path is empty."""
    if () in leaves:
        return leaves[()]
    branches: dict[str, dict[tuple[str, ...], Any]] = {}
    for path, leaf in leaves.items():
        branches.setdefault(path[0], {})[path[1:]] = leaf
    return kind({key: tree_from_paths(branch, kind) for key, branch in branches.items()})


def tree_index(tree: Tree, *index: Any) -> Tree:
    """Applies the same NumPy index to every leaf."""
    return jax.tree.map(lambda x: x[index], tree)


def tree_concat(trees: Sequence[Tree], axis: int = 0) -> Tree:
    return jax.tree.map(lambda *x: np.concatenate(x, axis), *trees)


def tree_digest(tree: Any) -> str:
    return hashlib.sha256(b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(tree))).hexdigest()
