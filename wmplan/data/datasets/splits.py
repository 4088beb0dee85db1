"""Training, validation and test parts: by episode or by time, in the order of the data, and never by row."""

from typing import Any, NamedTuple

import jax
import numpy as np

from wmplan.core.errors import InputError
from wmplan.data.datasets.options import DataConfig
from wmplan.data.datasets.recorded import Dataset, Recorded

MIN_STEPS = 100
_ENOUGH_EPISODES = 10  # With fewer, whole episodes cannot approximate the held-out shares.
_HELD_OUT_ROWS = 100  # Held-out data is cut into pieces of this length, which the bootstrap resamples.


class Split(NamedTuple):
    by: str
    parts: list[list[Recorded]]


def split(dataset: Dataset, config: DataConfig) -> Split:
    episodes = [episode for episode in dataset.episodes if len(episode.actions)]
    if (steps := sum(len(episode.actions) for episode in episodes)) < MIN_STEPS:
        raise InputError(f"{dataset.name} has too few rows: {steps} steps, and {MIN_STEPS} are needed.")
    groups = np.unique([episode.group for episode in episodes], return_inverse=True)[1]
    count, by = groups.max() + 1, config.split
    if by == "auto":
        by = "episode" if dataset.episodic and count >= _ENOUGH_EPISODES else "time"
    if by == "episode":
        owners = np.searchsorted(_cuts(count, config), groups, "right")
        parts = [[e for e, owner in zip(episodes, owners, strict=True) if owner == i] for i in range(3)]
    else:
        parts = _by_time(episodes, config)
    if not all(parts):
        raise InputError(
            f"{dataset.name} has too few {'episodes' if by == 'episode' else 'rows'} to split by {by}."
        )
    return Split(by, parts)


def _cuts(count: int, config: DataConfig) -> list[int]:
    validation, test = (max(round(share * count), 1) for share in (config.validation, config.test))
    return [count - test - validation, count - test]


def _by_time(episodes: list[Recorded], config: DataConfig) -> list[list[Recorded]]:
    """No row is in two parts: the step across a cut is in neither."""
    offsets = np.cumsum([0, *(len(episode.actions) + 1 for episode in episodes)]).tolist()
    edges, parts = [0, *_cuts(offsets[-1], config), offsets[-1]], []
    longest_pieces = offsets[-1], _HELD_OUT_ROWS, _HELD_OUT_ROWS
    for low, high, longest in zip(edges, edges[1:], longest_pieces, strict=False):
        part = []
        for episode, offset, end in zip(episodes, offsets, offsets[1:], strict=False):
            stop = min(high, end)
            starts = range(max(low, offset), stop - 1, longest)
            part += [_rows(episode, start - offset, min(start + longest, stop) - offset) for start in starts]
        parts.append(part)
    return parts


def _rows(episode: Recorded, start: int, stop: int) -> Recorded:
    def steps(tree: Any) -> Any:
        return jax.tree.map(lambda x: x[start : stop - 1], tree)

    return episode._replace(
        obs=jax.tree.map(lambda x: x[start:stop], episode.obs),
        actions=steps(episode.actions),
        rewards=steps(episode.rewards),
        signals=steps(episode.signals),
        terminated=episode.terminated and stop > len(episode.actions),
        where=lambda step: episode.where(start + step),
    )
