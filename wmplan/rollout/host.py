"""Plays episodes on envs that are stepped from Python."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from wmplan.core.episode import Episode, Step
from wmplan.core.protocols import HostEnvs, ImageEnvs, Params
from wmplan.rollout.checks import check_action, check_step
from wmplan.rollout.decider import Decider, Situation


@dataclass
class _Playing:
    index: int
    seed: int
    steps: list[Step]
    plans: list[np.ndarray] = field(default_factory=list)
    env_steps: int = 0

    def finish(self) -> Episode:
        actions = [plan[0] for plan in self.plans]
        return Episode.from_steps(self.index, self.seed, self.steps, actions, self.env_steps, self.plans)


class HostDriver:
    """A lane that finishes takes the next seed. Every episode that starts is played out and returned."""

    def __init__(self, envs: HostEnvs, decider: Decider, repeat: int = 1) -> None:
        self._envs, self._decider, self._repeat = envs, decider, repeat

    def play(
        self, params: Params, episode_seeds: Iterable[int], quota: float = math.inf, budget: float = math.inf
    ) -> Iterator[Episode]:
        """Yields episodes as they end.

        No episode starts after `quota` env steps. At exactly `budget` env steps, all are cut short.
        """
        envs, pending = self._envs, enumerate(episode_seeds)
        playing: dict[int, _Playing] = {}
        used = 0
        with self._decider.lanes(params, envs.size) as decide:
            while used < budget:
                for lane in range(envs.size):
                    if lane not in playing and used < quota and (entry := next(pending, None)):
                        playing[lane] = _Playing(*entry, [envs.reset(lane, entry[1])])
                        check_step(envs.spec, playing[lane].steps[0], entry[1], 0)
                if not playing:
                    return
                plans = decide({lane: self._situation(lane, episode) for lane, episode in playing.items()})
                used += self._advance(playing, plans, budget - used)
                for lane in [lane for lane in sorted(playing) if playing[lane].steps[-1].done]:
                    yield playing.pop(lane).finish()
        yield from (playing[lane].finish() for lane in sorted(playing) if playing[lane].plans)

    def _situation(self, lane: int, episode: _Playing) -> Situation:
        obs = self._envs.state(lane) if self._decider.agent.sees_state else episode.steps[-1].obs
        return Situation(obs, np.uint32(episode.seed), np.int32(len(episode.plans)))

    def _advance(self, playing: dict[int, _Playing], plans: dict[int, np.ndarray], allowed: float) -> int:
        """One agent step in each lane, within `allowed` env steps. Returns how many it took."""
        repeats: dict[int, int] = {}
        for lane in sorted(playing):
            check_action(plans[lane], playing[lane].seed, len(playing[lane].plans))
            repeats[lane] = int(min(self._repeat, allowed))
            allowed -= repeats[lane]
        arrived = step_repeatedly(self._envs, {lane: plan[0] for lane, plan in plans.items()}, repeats)
        for lane, (step, taken) in arrived.items():
            episode = playing[lane]
            check_step(self._envs.spec, step, episode.seed, len(episode.steps))
            episode.steps.append(step)
            episode.plans.append(plans[lane].copy())
            episode.env_steps += taken
        return sum(taken for _, taken in arrived.values())


def step_repeatedly(envs: HostEnvs, actions: Any, repeats: dict[int, int]) -> dict[int, tuple[Step, int]]:
    """Holds `actions[lane]` for `repeats[lane]` env steps, or to the episode's end."""
    arrived: dict[int, tuple[Step, int]] = {}
    lanes, taken = [lane for lane in repeats if repeats[lane]], 0
    while lanes:
        taken += 1
        for lane, step in zip(lanes, envs.step(lanes, np.stack([actions[i] for i in lanes])), strict=True):
            arrived[lane] = arrived[lane][0].then(step) if lane in arrived else step, taken
        lanes = [lane for lane in lanes if taken < repeats[lane] and not arrived[lane][0].done]
    if envs.spec.image:
        frame = cast(ImageEnvs, envs).frame
        return {lane: (step._replace(obs=frame(lane)), taken) for lane, (step, taken) in arrived.items()}
    return arrived
