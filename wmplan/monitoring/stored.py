"""The parts of a saved monitor that all its formats share. The file is plain JSON."""

from collections.abc import Mapping
from typing import Annotated, Any

import jax
import numpy as np
from msgspec import Meta, Struct

from wmplan.runs.checkpoints import named_leaves

MAX_CHANNELS = 256


class Columns(Struct):
    channels: Annotated[list[str], Meta(min_length=1, max_length=MAX_CHANNELS)]
    actions: Annotated[list[str], Meta(max_length=MAX_CHANNELS)]
    step: Annotated[float, Meta(gt=0)] | None  # the median time step, in seconds


def flattened(tree: Any) -> dict[str, list[float]]:
    return {name: np.asarray(leaf).ravel().tolist() for name, leaf in named_leaves(tree).items()}


def restored(like: Any, arrays: Mapping[str, list[float]]) -> Any:
    """Raises KeyError or ValueError if the arrays do not fit the tree `like`."""
    leaves = [np.array(arrays[name], x.dtype).reshape(x.shape) for name, x in named_leaves(like).items()]
    if not all(np.isfinite(leaf).all() for leaf in leaves):
        raise ValueError("it holds a number that is not finite")
    return jax.tree.unflatten(jax.tree.structure(like), leaves)
