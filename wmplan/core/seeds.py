"""Every random number follows from (run seed, stream, episode, step), never from what ran before."""

from enum import IntEnum

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

_STREAM_SIZE = 2**30
_RUN_STRIDE = 1_000_003
MAX_EPISODES = 1_000_000


class Stream(IntEnum):
    """Sets of episodes that never share a seed, whatever the run seed."""

    TRAIN = 0
    VALIDATION = 1  # scored during training, and the one to tune on
    TEST = 2


def episode_seed(run_seed: int, stream: Stream, index: int) -> int:
    """A 32-bit seed. Run seeds less than 1,073 apart have no episode in common."""
    return stream * _STREAM_SIZE + (run_seed * _RUN_STRIDE + index) % _STREAM_SIZE


def episode_seeds(run_seed: int, stream: Stream, count: int) -> list[int]:
    return [episode_seed(run_seed, stream, index) for index in range(count)]


def sibling_seed(seed: int, index: int) -> int:
    """The seed of a further episode in the same stream."""
    drawn = int(np.random.SeedSequence([seed, index]).generate_state(1)[0])
    return seed - seed % _STREAM_SIZE + drawn % _STREAM_SIZE


def scene_seeds(rng: np.random.Generator, count: int) -> np.ndarray:
    """Seeds for scripted test scenes, from the quarter of the range that no stream uses."""
    return rng.integers(len(Stream) * _STREAM_SIZE, 2**32, count, np.uint32)


def probe_seeds(count: int) -> list[int]:
    """Seeds for trials of the env itself, from the quarter of the range that no stream uses."""
    return [len(Stream) * _STREAM_SIZE + index for index in range(count)]


def env_key(seed: ArrayLike) -> Array:
    return jax.random.fold_in(jax.random.key(seed), 0)


def agent_key(seed: ArrayLike, step: ArrayLike) -> Array:
    return jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), 1), step)


def init_key(run_seed: int) -> Array:
    return jax.random.fold_in(jax.random.key(run_seed), 2)


def update_key(run_seed: int) -> Array:
    return jax.random.fold_in(jax.random.key(run_seed), 3)
