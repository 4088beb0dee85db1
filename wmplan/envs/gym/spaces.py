"""Gymnasium spaces as a `Spec`."""

from collections.abc import Iterator, Sequence

import numpy as np
from gymnasium import spaces

from wmplan.core.errors import InputError
from wmplan.core.spec import Actions, Field

MAX_OBS_SIZE = 2048
_HUGE = 1e30  # Some envs write "unbounded" as the largest float32.


def observation_fields(space: spaces.Space) -> tuple[Field, ...]:
    """Sorted by key, so that the order in which an env lists its entries cannot matter."""
    fields = tuple(sorted(flatten_order(space), key=lambda field: field.path))
    size = sum(field.size for field in fields)
    if not 0 < size <= MAX_OBS_SIZE:
        raise InputError(
            f"The observation has {size:,} numbers; between 1 and {MAX_OBS_SIZE:,} are supported. "
            "For images, add --set env.pixels=true"
        )
    return fields


def flatten_order(space: spaces.Space, path: tuple[str, ...] = ()) -> Iterator[Field]:
    """The fields in the space's own order, which is that of `gymnasium.spaces.flatten`."""
    if isinstance(space, spaces.Dict) and all(isinstance(key, str) for key in space.spaces):
        for key in space.spaces:
            yield from flatten_order(space[key], (*path, key))
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        yield Field(path, int(np.prod(space.shape)))
    elif isinstance(space, spaces.Discrete):
        yield Field(path, int(space.n), first_class=int(space.start))
    else:
        raise InputError(
            f"{Field(path, 0).name} has the unsupported space {space}. Use Box, Discrete, MultiBinary or a "
            "Dict of them with text keys; gymnasium.wrappers.FlattenObservation converts most others."
        )


def action_spec(space: spaces.Space, low: Sequence[float] = (), high: Sequence[float] = ()) -> Actions:
    """`low` and `high` replace the space's bounds: one number for all entries, or one each."""
    if isinstance(space, spaces.Discrete):
        if low or high:
            raise InputError("env.action_low and env.action_high do not apply to Discrete actions.")
        return Actions(int(space.n), discrete=True, low=(float(space.start),))
    if not isinstance(space, spaces.Box) or not np.issubdtype(space.dtype, np.floating):
        raise InputError(f"The action space {space} is not supported. Use a Box of floats, or Discrete.")
    size = space.low.size
    if {len(low), len(high)} - {0, 1, size}:
        raise InputError(f"env.action_low and env.action_high need 1 or {size} numbers each.")
    lows = np.broadcast_to(low or space.low.ravel(), size).astype(space.dtype)
    highs = np.broadcast_to(high or space.high.ravel(), size).astype(space.dtype)
    if not (np.abs(np.array([lows, highs], np.float64)) < _HUGE).all():
        raise InputError(
            f"The action space {space} has infinite bounds, and a planner needs finite ones. Set them, "
            "for example: --set env.action_low=-1 --set env.action_high=1"
        )
    if not ((space.low.ravel() <= lows) & (lows <= highs) & (highs <= space.high.ravel())).all():
        raise InputError(f"env.action_low and env.action_high must be in order and inside {space}.")
    return Actions(size, False, tuple(lows.tolist()), tuple(highs.tolist()), space.shape, str(space.dtype))
