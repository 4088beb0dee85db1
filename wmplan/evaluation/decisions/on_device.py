"""Branches the state of a JAX env on the device.

An episode's actions alone would not lead there again: another program rounds differently, and contacts
magnify that. So the program that played the episodes plays them again, and stops at the chosen rows.
"""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from wmplan.core.episode import Episode, Step
from wmplan.envs.jax_envs.compiled import with_new_noise
from wmplan.evaluation.context import Context
from wmplan.evaluation.forecaster import Start
from wmplan.rollout.device import DeviceDriver


class DeviceBranches:
    """`count` is the most plans in a call."""

    def __init__(self, context: Context, driver: DeviceDriver, states: Sequence[Start], count: int) -> None:
        self._context = context
        self._driver = driver
        self._count = count
        self._wanted = [(episode.index, row) for episode, row in states]
        self._reached: dict[tuple[int, int], tuple[Any, Step]] = {}  # the env's state, and the step to it

    def __call__(
        self, episode: Episode, row: int, plans: Float[np.ndarray, "c h a"], noise_seed: int | None
    ) -> list[list[Step]]:
        """For each plan, the step that arrived at the state, and then its own."""
        if (episode.index, row) not in self._reached:
            self._reach(episode.index, row)
        state, arrival = self._reached[episode.index, row]
        if noise_seed is not None:
            state = with_new_noise(state, noise_seed)
        padded = np.resize(plans, (self._count, *plans.shape[1:]))
        steps, taken = jax.device_get(self._driver.branch(state, padded))
        branches = []
        for plan in range(len(plans)):
            ends = np.flatnonzero(steps.done[plan])
            length = ends[0] + 1 if len(ends) else plans.shape[1]
            branches.append([arrival, *(Step(*(x[plan, time] for x in steps)) for time in range(length))])
            self._context.env_steps += int(taken[plan, :length].sum())
        return branches

    def _reach(self, index: int, row: int) -> None:
        """Plays to this state, and beside it to the next one that is wanted of each other episode."""
        context = self._context
        first = index - index % self._driver.at_once
        played = context.rollouts.rows[first : first + self._driver.at_once]
        group = range(first, first + len(played))
        pending = [own for own in self._wanted if own not in self._reached and own[0] in group]
        rows = dict(reversed(pending)) | {index: row}
        starts = self._driver.starts([own["seed"] for own in played], [rows.get(own, 0) for own in group])
        record, states = self._driver.run(context.params, starts)
        context.env_steps += int(record.env_steps.sum())
        for own, own_row in rows.items():
            slot = own - first
            arrival = Step(*(column[slot, record.length[slot]] for column in record.rows))
            self._reached[own, own_row] = _of_slot(states, slot), arrival


@jax.jit
def _of_slot(states: Any, slot: int) -> Any:
    return jax.tree.map(lambda x: x[slot], states)
