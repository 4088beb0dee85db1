"""From the arguments of a callback under nested `vmap`s to the batch that `predict` takes."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Shaped

from wmplan.core.history import History
from wmplan.models.outside.predictor import Past

Shape = tuple[int, ...]


class BatchAxes(NamedTuple):
    """Sorts the axes of nested `vmap`s into episodes, along which the history varies, and candidates."""

    episodes: Shape  # 1 on an axis of candidates
    batch: Shape
    order: Shape  # the axes of episodes, then those of candidates
    inverse: Shape

    def by_episode(self, array: np.ndarray) -> Shaped[np.ndarray, "b ..."]:
        return _broadcast(array, self.episodes).reshape(-1, *array.shape[len(self.batch) :])

    def by_candidate(self, plans: np.ndarray) -> Float[np.ndarray, "b n h a"]:
        ordered = _broadcast(plans, self.batch).transpose(*self.order, -2, -1)
        return ordered.reshape(math.prod(self.episodes), -1, *plans.shape[-2:])

    def restored(self, result: Float[np.ndarray, "b n ..."]) -> np.ndarray:
        ordered = result.reshape(*(self.batch[axis] for axis in self.order), *result.shape[2:])
        return ordered.transpose(*self.inverse, *range(len(self.batch), ordered.ndim))


@cache
def _batch_axes(of_history: tuple[Shape, ...], others: tuple[Shape, ...]) -> BatchAxes:
    episodes = np.broadcast_shapes(*of_history)
    order = sorted(range(len(episodes)), key=lambda axis: episodes[axis] == 1)
    inverse = map(order.index, range(len(order)))
    return BatchAxes(episodes, np.broadcast_shapes(episodes, *others), tuple(order), tuple(inverse))


def _broadcast(array: np.ndarray, batch: Shape) -> np.ndarray:
    is_whole = array.shape[: len(batch)] == batch
    return array if is_whole else np.broadcast_to(array, batch + array.shape[len(batch) :])


def by_episode(
    history: History, goal: Any, plans: Any, draws: Any
) -> tuple[BatchAxes, list[int], list[Past], Float[np.ndarray, "b n h a"]]:
    """Also gives the indices and the pasts of the slots that have an episode."""
    obs, actions, rows, plans, draws = map(np.asarray, (*history, plans, draws))
    axes = _batch_axes((obs.shape[:-2], actions.shape[:-2], rows.shape), (plans.shape[:-2], draws.shape))
    obs, actions, rows = map(axes.by_episode, (obs, actions, rows))
    goals = [None] * len(obs) if goal is None else axes.by_episode(np.asarray(goal))
    active = [i for i, count in enumerate(rows.tolist()) if count > 0]
    pasts = [Past(obs[i], actions[i], int(rows[i]), goals[i]) for i in active]
    return axes, active, pasts, axes.by_candidate(plans)
