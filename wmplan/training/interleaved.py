"""Training as DreamerV3 does it: after each step of the envs, the updates that are due."""

import math
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from wmplan.agents.mpc import Mpc
from wmplan.core import optional
from wmplan.core.protocols import Params
from wmplan.data.stream_replay import StreamReplay
from wmplan.rollout.controller import Controller
from wmplan.rollout.host import ActiveEpisode
from wmplan.rollout.lockstep import Lockstep, Trace
from wmplan.runs.checkpoints import Checkpoint, named_leaves
from wmplan.training.collector import UPDATES_PER_CALL, Collected, Collector, Counts, Played
from wmplan.training.config import TrainConfig


def updates_per_call(config: TrainConfig, envs: int) -> int:
    """About those due after one step of the envs. A fixed count is compiled once."""
    return int(np.clip(envs * config.updates_per_step, 1, UPDATES_PER_CALL))


class _Position(NamedTuple):
    steps: int  # of the replay
    served: int
    before_learning: int  # agent steps


class Interleaved(Collector):
    """Episodes go on across rounds. The first round lasts until learning can start."""

    def __init__(self, config: TrainConfig, slots: Lockstep, controller: Controller, shapes: Params) -> None:
        """The controller's agent is an `Mpc`, and `shapes` are those of its parameters."""
        self._config = config
        self._slots = slots
        self._controller = controller
        envs = slots.envs
        self.updates_per_call = updates_per_call(config, envs.size)
        carry = jax.eval_shape(controller.initial, shapes)  # the agent fills it in as an episode starts
        self._carries = jax.tree.map(lambda x: jnp.zeros((envs.size, *x.shape), x.dtype), carry)
        self._keeps_beliefs = optional.loss_from(cast(Mpc, controller.agent).model) is not None
        length = max(config.capacity // envs.size, 2 * config.window + 1)
        self.replay = StreamReplay(envs.spec, length, envs.size, self._beliefs())
        # Learning waits for `batch * window` windows, or for a full ring.
        self._rows_needed = min(config.window + math.ceil(config.batch * config.window / envs.size), length)
        self._before_learning = 0  # agent steps
        self._ended: list[ActiveEpisode] = []  # in this round
        self._stepped: dict[int, tuple[ActiveEpisode, int]] = {}  # by index, with its first row in this round

    def collect(self, params: Params, counts: Counts) -> Collected:
        """Takes the actions that were chosen last, and chooses the next."""
        config = self._config
        slots = self._slots
        for episode in slots.active.values():
            self._stepped.setdefault(episode.index, (episode, len(episode.plans)))
        step = slots.step(jax.device_get(self._carries.action), config.env_steps - counts.env_steps)
        self._ended += step.ended
        self._carries, _ = self._controller.many(params, self._carries, jax.device_put(slots.inputs()), None)
        rows, beliefs = jax.tree.map(lambda x: x[None], (slots.rows(), self._beliefs()))

        env_steps = counts.env_steps + step.env_steps
        if is_learning := self._can_learn(self.replay.size, counts.env_steps):
            ends_round = env_steps // config.round_steps > counts.env_steps // config.round_steps
        else:
            self._before_learning = counts.agent_steps + step.agent_steps
            ends_round = self._can_learn(self.replay.size + 1, env_steps)
        played = self._end_round(counts, is_learning) if ends_round or env_steps >= config.env_steps else None
        return Collected(rows, beliefs, step.env_steps, step.agent_steps, played)

    def updates_due(self, counts: Counts) -> int:
        due = int(self._config.updates_per_step * (counts.agent_steps - self._before_learning))
        return due - due % self.updates_per_call

    def _end_round(self, counts: Counts, is_learning: bool) -> Played:
        ended = [episode.finish() for episode in self._ended]
        stepped = self._stepped.values()
        parts = [episode.finish(start) for episode, start in stepped if len(episode.plans) > start]
        stored = [part for part in parts if not part.diverged]
        # Until an episode has ended, only those in progress can show that the env has changed.
        repeatable = ended if counts.episodes or ended else [e.finish() for e, _ in stepped if e.plans]
        self._ended.clear()
        self._stepped.clear()
        return Played(ended, stored, ended if is_learning else [], repeatable)

    def _can_learn(self, rows: int, env_steps: int) -> bool:
        return rows >= self._rows_needed and env_steps >= self._config.random_steps

    def _beliefs(self) -> Any:
        return jax.device_get(self._carries.belief) if self._keeps_beliefs else None

    def trees(self) -> dict[str, PyTree]:
        return {
            "replay": self.replay.rows(),
            "beliefs": self.replay.beliefs(),
            "position": _Position(self.replay.added, self.replay.served, self._before_learning),
            "trace": self._slots.trace(),
            "carries": self._carries,
        }

    def restore(self, checkpoint: Checkpoint) -> None:
        def saved(name: str, like: Any) -> Any:
            """Unlike `checkpoint.tree`, it takes arrays of any shape."""
            leaves = [checkpoint.arrays[key] for key in named_leaves({name: like})]
            return jax.tree.unflatten(jax.tree.structure(like), leaves)

        steps, served, self._before_learning = map(int, saved("position", _Position(0, 0, 0)))
        rows = saved("replay", self.replay.columns)
        self.replay.restore(rows, saved("beliefs", self._beliefs()), steps, served)
        self._carries = jax.device_put(checkpoint.tree("carries", self._carries))
        if not self._slots.retrace(saved("trace", Trace._make(Trace._fields))):
            self.warnings = [
                "The env did not repeat its episodes from their seeds and actions, so those in progress at "
                f"{checkpoint.record['counts']['env_steps']} env steps were dropped. "
                "The run differs from an unbroken one."
            ]
