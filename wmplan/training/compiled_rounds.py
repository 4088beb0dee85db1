"""A round in a JAX env as one program: planning, physics, replay and updates.

The host chooses the episodes' seeds and the windows' first rows before it, and reads the results after it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from wmplan.core.episode import Batch
from wmplan.core.protocols import Scales
from wmplan.data.device_replay import DeviceReplay, appended
from wmplan.data.replay import Extent, as_rows, windows_at
from wmplan.rollout.device import DeviceDriver, Record, Starts
from wmplan.training.collector import UPDATES_PER_CALL, Collected, Counts
from wmplan.training.config import TrainConfig
from wmplan.training.learner import Learner, LearnerState, as_params
from wmplan.training.metrics import Terms
from wmplan.training.rounds import Rounds


class Updates(NamedTuple):
    """Those of one round, in calls of the learner."""

    scales: Scales
    key: Array
    extent: Extent  # of the replay
    starts: Any  # [most_calls updates batch] the first row of each window
    calls: Any  # how many of those are made


class RoundProgram:
    """It holds no seed and no weights, so several seeds can share it. Its sizes never change."""

    def __init__(self, config: TrainConfig, driver: DeviceDriver, learner: Learner) -> None:
        self.driver = driver.with_slots(max(config.round_steps // driver.env.spec.max_steps, 1))
        self.slots = self.driver.at_once
        # Twice a round's own, so that the updates catch up after a longer round of random actions.
        most_updates = 2 * config.updates_per_step * self.slots * driver.decisions
        self.most_calls = math.ceil(most_updates / UPDATES_PER_CALL)
        self._window = config.window
        self._learner = learner
        self.run = jax.jit(self._round, donate_argnums=0)

    def _round(
        self, columns: Batch, state: LearnerState, starts: Starts, updates: Updates
    ) -> tuple[Batch, LearnerState, Record, Terms]:
        """As in `Rounds`, the agent acts on the weights from before the updates, which see earlier rounds."""
        record, _ = self.driver.episodes(as_params(state.average, updates.scales), starts)
        state, terms = self._learn(columns, state, updates)
        is_stored = (record.length > 0) & ~record.rows.diverged.any(1)
        columns = appended(columns, updates.extent, _as_rows(record), is_stored * (record.length + 1))
        return columns, state, record, terms

    def _learn(self, columns: Batch, state: LearnerState, updates: Updates) -> tuple[LearnerState, Terms]:
        def call(index: Any, state: LearnerState) -> tuple[LearnerState, Terms]:
            windows = windows_at(columns, updates.extent, updates.starts[index], self._window)
            return self._learner.update(state, updates.scales, windows, updates.key)[:2]

        def call_and_note(index: Array, now: tuple[LearnerState, Terms]) -> tuple[LearnerState, Terms]:
            state, terms = call(index, now[0])
            return state, jax.tree.map(lambda noted, new: noted.at[index].set(new), now[1], terms)

        shapes = jax.eval_shape(call, 0, state)[1]
        blank = jax.tree.map(lambda x: jnp.zeros((self.most_calls, *x.shape), x.dtype), shapes)
        return jax.lax.fori_loop(0, updates.calls, call_and_note, (state, blank))


def _as_rows(record: Record) -> Batch:
    """[slots t]"""
    actions: Any = jnp.pad(record.plans[:, :, 0], [(0, 0), (1, 0), (0, 0)])  # a reset has a zero action
    first: Any = jnp.zeros(actions.shape[:2], bool).at[:, 0].set(True)
    return as_rows(record.rows, actions, first, jnp)


@dataclass
class CompiledRounds(Rounds):
    """Until the first update, it collects random actions as `Rounds` does."""

    replay: DeviceReplay
    program: RoundProgram
    run: Callable[..., Any]  # the program's own, or one that several seeds share

    def play_and_learn(
        self, state: LearnerState, scales: Scales, key: Array, starts: Sequence[np.ndarray], counts: Counts
    ) -> tuple[LearnerState, Collected, list[Terms]]:
        """Makes a call of updates for each of `starts`. The episodes are in replay when it returns."""
        program = self.program
        padded = np.zeros((program.most_calls, UPDATES_PER_CALL, self.config.batch), np.int32)
        for call, own in enumerate(starts):
            padded[call] = own
        updates = Updates(scales, key, self.replay.extent, padded, np.int32(len(starts)))

        chosen = self._seeds(counts.episodes, program.slots)
        reckless_count = self._reckless_count(program.slots, counts)
        episodes = program.driver.starts(chosen, budget=self._allowed(counts))
        if self.config.reckless:
            reckless = self._reckless(scales, counts)
            each = [reckless] * reckless_count + [scales] * (program.slots - reckless_count)
            episodes = episodes._replace(scales=jax.tree.map(lambda *x: np.stack(x), *jax.device_get(each)))

        columns, state, *results = self.run(self.replay.columns, state, *jax.device_put((episodes, updates)))
        record, terms = jax.device_get(results)
        played = list(program.driver.unpack(record, chosen))
        self.replay.take_over(columns, sum(own.length + 1 for own in played if not own.diverged))
        careful = [episode for episode in played if episode.index >= reckless_count]
        losses = [{name: values[call] for name, values in terms.items()} for call in range(len(starts))]
        return state, self._counted(played, careful), losses
