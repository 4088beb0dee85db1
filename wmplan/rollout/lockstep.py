"""Training envs that advance one step at a time, so that an agent can learn in the middle of an episode."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from wmplan.core import seeds
from wmplan.core.episode import Batch, Step
from wmplan.data.replay import as_rows
from wmplan.rollout.controller import AgentInput
from wmplan.rollout.host import ActiveEpisode, Slots


class Trace(NamedTuple):
    """What it takes to play the episodes in progress again. An env's own state cannot be saved."""

    episode: Int[np.ndarray, " envs"]  # its index
    length: Int[np.ndarray, " envs"]
    actions: Float[np.ndarray, "envs longest+1 a"]  # padded with zeros
    obs: Float[np.ndarray, "envs o"]  # the last


class Stepped(NamedTuple):
    ended: list[ActiveEpisode]
    env_steps: int
    agent_steps: int


@dataclass
class Lockstep(Slots):
    """Each call of `step` gives every env one row: its next step, or a reset if its episode has ended."""

    seed: int
    started: int = 0  # episodes

    def step(self, actions: Float[np.ndarray, "envs a"], allowed: int) -> Stepped:
        """An env is also reset if it diverges, or if `allowed` env steps leave it no whole agent step."""
        going = [slot for slot, episode in self.active.items() if not episode.steps[-1].done]
        env_steps = self.advance({slot: actions[slot][None] for slot in going}, allowed)
        whole = going[: allowed // self.repeat]
        ended = [self.active[slot] for slot in going if self.active[slot].steps[-1].done]
        for slot in range(self.envs.size):
            if slot not in whole or self.active[slot].steps[-1].diverged:
                self._start(slot, self.started)
        return Stepped(ended, env_steps, agent_steps=len(whole))

    def rows(self) -> Batch:
        """The newest row of each env."""
        episodes = self.active.values()
        idle = np.zeros(self.envs.spec.actions.size, np.float32)
        steps = Step._make(map(np.stack, zip(*(episode.steps[-1] for episode in episodes), strict=True)))
        actions = np.stack([episode.plans[-1][0] if episode.plans else idle for episode in episodes])
        return as_rows(steps, actions, first=np.array([not episode.plans for episode in episodes]))

    def inputs(self) -> AgentInput:
        inputs = (episode.agent_input() for episode in self.active.values())
        return jax.tree.map(lambda *x: np.stack(x), *inputs)

    def trace(self) -> Trace:
        obs, _, length, _ = self.inputs()
        actions = np.zeros((len(length), length.max() + 1, self.envs.spec.actions.size), np.float32)
        for slot, episode in self.active.items():
            actions[slot, : length[slot]] = np.reshape(episode.plans, (-1, actions.shape[-1]))
        return Trace(np.array([episode.index for episode in self.active.values()]), length, actions, obs)

    def retrace(self, trace: Trace) -> bool:
        """Plays the episodes up to where they were. False if one went another way; that one is dropped."""
        for slot, index in enumerate(trace.episode):
            self._start(slot, int(index))
        for row in range(trace.length.max()):
            going = [i for i, e in self.active.items() if row < trace.length[i] and not e.steps[-1].done]
            self.advance({slot: trace.actions[slot, row][None] for slot in going})
        obs, _, length, _ = self.inputs()
        strayed = np.flatnonzero((obs != trace.obs).any(-1) | (length != trace.length))
        for steps in (self.active[int(slot)].steps for slot in strayed):
            steps[-1] = steps[-1]._replace(truncated=np.True_)
        return not len(strayed)

    def _start(self, slot: int, index: int) -> None:
        self.reset(slot, index, seeds.episode_seed(self.seed, seeds.Stream.TRAIN, index))
        self.started = max(self.started, index + 1)
