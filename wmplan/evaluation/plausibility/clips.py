"""Matched pairs of a possible and an impossible clip."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from wmplan.envs.mujoco.scenes import SceneSimulator, joined, pick

KINDS = ("solidity", "continuity", "permanence", "gravity", "inertia", "shape")
EDITS = ("jump", "freeze", "reversed_time", "swapped_actions")
_ROUNDS = 60


class Clips(NamedTuple):
    frames: Any  # [n t ...] states of the simulation until they are filmed, and then observations
    actions: Any  # [n t a]


class Pairs(NamedTuple):
    """The event is at the middle row, and twins are identical before it."""

    possible: Clips
    impossible: Clips
    scene: Int[np.ndarray, " n"]  # the two pairs of a quadruplet share one
    subtle: Bool[np.ndarray, " n"]


# From a generator to pairs, or to the reason why this env cannot show the kind.
Maker = Callable[[np.random.Generator, int], Pairs | str]


def around(tree: Any, events: Int[np.ndarray, " n"], half: int) -> Any:
    """`half` rows before each event, and as many from it on."""
    return pick(tree, np.arange(len(events))[:, None], events[:, None] + np.arange(-half, half))


def spliced(start: Any, end: Any, half: int) -> Any:
    return joined([pick(start, slice(None), slice(half)), pick(end, slice(None), slice(-half, None))], 1)


def random_row(rng: np.random.Generator, allowed: Bool[np.ndarray, "n rows"], half: int) -> np.ndarray:
    """One allowed row of each take with room for a clip around it; -1 where there is none."""
    rows = np.arange(allowed.shape[1])
    allowed = allowed & (rows >= half) & (rows + half <= len(rows))
    return np.where(allowed.any(1), (allowed * (1 + rng.random(allowed.shape))).argmax(1), -1)


def gather(
    simulator: SceneSimulator, attempt: Callable[[], Pairs | None], count: int, lack: str
) -> Pairs | str:
    """Repeats `attempt` until there are `count` pairs, and films them. `lack` says why there may be none."""
    found: list[Pairs] = []
    for tries in range(_ROUNDS):
        if sum(len(pairs.scene) for pairs in found) >= count or (tries > 7 and not found):
            break
        if (pairs := attempt()) and len(pairs.scene):
            found.append(pairs._replace(scene=pairs.scene + (found[-1].scene.max() + 1 if found else 0)))
    if not found:
        return lack
    pairs = pick(joined(found), slice(count))
    possible, impossible = np.split(
        simulator.film(joined([pairs.possible.frames, pairs.impossible.frames])), 2
    )
    return pairs._replace(
        possible=pairs.possible._replace(frames=possible),
        impossible=pairs.impossible._replace(frames=impossible),
    )
