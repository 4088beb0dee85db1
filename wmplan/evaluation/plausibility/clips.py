"""Matched pairs of a possible and an impossible clip."""

import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Int

from wmplan.core.trees import Tree, tree_concat, tree_index
from wmplan.envs.mujoco.scenes import SceneSimulator

UNDER_COVER = ("exit_time", "exit_place")  # no frame or finite difference gives these away
KINDS = ("solidity", "continuity", "permanence", "gravity", "inertia", "shape", *UNDER_COVER)
EDITS = ("jump", "freeze", "reversed_time", "swapped_actions")
_ROUNDS = 60


class Clips(NamedTuple):
    frames: Any  # [n t ...] observations, or simulator states until `collect_pairs` observes them
    actions: Any  # [n t a]


class Pairs(NamedTuple):
    """The event is at the middle row, and the two clips of a pair are identical before it."""

    possible: Clips
    impossible: Clips
    scene: Int[np.ndarray, " n"]  # the two pairs of a quadruplet share one
    subtle: Bool[np.ndarray, " n"]


# Makes up to a given number of pairs, or gives the reason why this env cannot show the violation.
Maker = Callable[[np.random.Generator, int], Pairs | str]


def kind_generator(seed: int, kind: str) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(kind.encode())])


def around(tree: Tree, events: Int[np.ndarray, " n"], half: int) -> Tree:
    """A window of `2 * half` rows from each trajectory, with its event at row `half`."""
    return tree_index(tree, np.arange(len(events))[:, None], events[:, None] + np.arange(-half, half))


def spliced(start: Tree, end: Tree, half: int) -> Tree:
    """The first `half` rows of `start`, followed by the last `half` rows of `end`."""
    return jax.tree.map(lambda a, b: np.concatenate([a[:, :half], b[:, -half:]], 1), start, end)


def random_row(rng: np.random.Generator, allowed: Bool[np.ndarray, "n rows"], half: int) -> np.ndarray:
    """One allowed row of each trajectory with room for a clip around it; -1 where there is none."""
    rows = np.arange(allowed.shape[1])
    allowed = allowed & (rows >= half) & (rows + half <= len(rows))
    return np.where(allowed.any(1), (allowed * (1 + rng.random(allowed.shape))).argmax(1), -1)


def collect_pairs(
    simulator: SceneSimulator, attempt: Callable[[], Pairs | None], count: int, reason: str
) -> Pairs | str:
    """Repeats `attempt` until there are `count` pairs, and observes them. Returns `reason` if none come."""
    found: list[Pairs] = []
    for tries in range(_ROUNDS):
        if sum(len(pairs.scene) for pairs in found) >= count or (tries > 7 and not found):
            break
        if (pairs := attempt()) and len(pairs.scene):
            found.append(pairs._replace(scene=pairs.scene + (found[-1].scene.max() + 1 if found else 0)))
    if not found:
        return reason
    pairs = tree_index(tree_concat(found), slice(count))
    possible, impossible = np.split(
        simulator.observations(tree_concat([pairs.possible.frames, pairs.impossible.frames])), 2
    )
    return pairs._replace(
        possible=pairs.possible._replace(frames=possible),
        impossible=pairs.impossible._replace(frames=impossible),
    )
