"""Training envs that advance one step at a time, so that an agent can learn in the middle of an episode."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from wmplan.core import seeds
from wmplan.core.episode import Batch
from wmplan.core.protocols import HostEnvs
from wmplan.rollout.checks import check_action, check_step
from wmplan.rollout.controller import AgentInput
from wmplan.rollout.host import ActiveEpisode, step_repeatedly


class Trace(NamedTuple):
    """What it takes to play the episodes in progress again. An env's own state cannot be saved."""

    episode: Int[np.ndarray, " envs"]  # its index
    length: Int[np.ndarray, " envs"]
    actions: Float[np.ndarray, "envs longest+1 a"]  # padded with zeros
    obs: Float[np.ndarray, "envs o"]  # the last


class Lockstep:
    """Each call of `step` gives every env one row: its next step, or a reset if its episode has ended."""

    def __init__(self, envs: HostEnvs, repeat: int, seed: int) -> None:
        self._envs, self._repeat, self._seed = envs, repeat, seed
        self.active: dict[int, ActiveEpisode] = {}
        self.env_steps = self.agent_steps = 0  # of the last call
        self._started = 0

    def step(self, actions: Float[np.ndarray, "envs a"], allowed: int) -> list[ActiveEpisode]:
        """Returns the episodes that ended. One that diverges or finds `allowed` env steps spent is reset."""
        going = [slot for slot, episode in self.active.items() if not episode.steps[-1].done]
        repeats = {
            slot: min(max(allowed - i * self._repeat, 0), self._repeat) for i, slot in enumerate(going)
        }
        self.env_steps = self._advance(repeats, actions)
        whole = [slot for slot in going if repeats[slot] == self._repeat]
        self.agent_steps = len(whole)
        ended = [self.active[slot] for slot in going if self.active[slot].steps[-1].done]
        for slot in range(self._envs.size):
            if slot not in whole or self.active[slot].steps[-1].diverged:
                self._reset(slot, self._started)
                self._started += 1
        return ended

    def rows(self) -> Batch:
        """The newest row of each env."""
        idle = np.zeros(self._envs.spec.actions.size, np.float32)
        rows = [
            Batch(
                *(step.obs, plans[-1][0] if plans else idle, step.reward, np.nan_to_num(step.cost)),
                *(step.clearance, not step.terminated, not plans),
            )
            for step, plans in ((episode.steps[-1], episode.plans) for episode in self.active.values())
        ]
        return Batch._make(map(np.stack, zip(*rows, strict=True)))

    def agent_inputs(self) -> AgentInput:
        episodes = self.active.values()
        return AgentInput(
            np.stack([episode.steps[-1].obs for episode in episodes]),
            np.array([episode.seed for episode in episodes], np.uint32),
            np.array([len(episode.plans) for episode in episodes], np.int32),
        )

    def trace(self) -> Trace:
        obs, _, length = self.agent_inputs()
        actions = np.zeros((len(length), length.max() + 1, self._envs.spec.actions.size), np.float32)
        for slot, episode in self.active.items():
            actions[slot, : length[slot]] = np.reshape(episode.plans, (-1, actions.shape[-1]))
        return Trace(np.array([episode.index for episode in self.active.values()]), length, actions, obs)

    def retrace(self, trace: Trace) -> bool:
        """Plays the episodes up to where they were. False if one went another way; that one is dropped."""
        for slot, index in enumerate(trace.episode):
            self._reset(slot, int(index))
        for row in range(trace.length.max()):
            going = [i for i, e in self.active.items() if row < trace.length[i] and not e.steps[-1].done]
            self._advance(dict.fromkeys(going, self._repeat), trace.actions[:, row])
        self._started, (obs, _, length) = int(trace.episode.max()) + 1, self.agent_inputs()
        strayed = np.flatnonzero((obs != trace.obs).any(-1) | (length != trace.length))
        for steps in (self.active[int(slot)].steps for slot in strayed):
            steps[-1] = steps[-1]._replace(truncated=np.True_)
        return not len(strayed)

    def _reset(self, slot: int, index: int) -> None:
        seed = seeds.episode_seed(self._seed, seeds.Stream.TRAIN, index)
        self.active[slot] = ActiveEpisode(index, seed, [self._envs.reset(slot, seed)])
        check_step(self._envs.spec, self.active[slot].steps[0], seed, 0)

    def _advance(self, repeats: dict[int, int], actions: np.ndarray) -> int:
        """Returns the env steps taken."""
        for slot in repeats:
            check_action(actions[slot], self.active[slot].seed, len(self.active[slot].plans))
        arrived = step_repeatedly(self._envs, actions, repeats)
        for slot, (step, taken) in arrived.items():
            self.active[slot].add(self._envs.spec, step, actions[slot][None], taken)
        return sum(taken for _, taken in arrived.values())
