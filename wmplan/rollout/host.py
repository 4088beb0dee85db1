"""Plays episodes on envs that are stepped from Python."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from wmplan.core.episode import Episode, Step
from wmplan.core.protocols import HostEnvs, ImageEnvs, Params
from wmplan.core.spec import Spec
from wmplan.rollout.checks import check_action, check_step
from wmplan.rollout.controller import AgentInput, Controller


@dataclass
class ActiveEpisode:
    index: int
    seed: int
    steps: list[Step]
    plans: list[np.ndarray] = field(default_factory=list)
    env_steps: int = 0

    def add(self, spec: Spec, step: Step, plan: np.ndarray, env_steps: int) -> None:
        check_step(spec, step, self.seed, len(self.steps))
        self.steps.append(step)
        self.plans.append(plan.copy())
        self.env_steps += env_steps

    def finish(self, start: int = 0) -> Episode:
        """From the row `start` on."""
        steps, plans = self.steps[start:], self.plans[start:]
        return Episode.from_steps(self.index, self.seed, steps, [p[0] for p in plans], self.env_steps, plans)


class HostDriver:
    """A slot that finishes takes the next seed. Every episode that starts is played out and returned."""

    def __init__(self, envs: HostEnvs, controller: Controller, repeat: int = 1) -> None:
        self._envs, self._controller, self._repeat = envs, controller, repeat

    def play(
        self, params: Params, episode_seeds: Iterable[int], quota: float = math.inf, budget: float = math.inf
    ) -> Iterator[Episode]:
        """Yields episodes as they end.

        No episode starts after `quota` env steps. At exactly `budget` env steps, all are cut short.
        """
        envs, pending = self._envs, enumerate(episode_seeds)
        active: dict[int, ActiveEpisode] = {}
        used = 0
        with self._controller.batch(params, envs.size) as decide:
            while used < budget:
                for slot in range(envs.size):
                    if slot not in active and used < quota and (entry := next(pending, None)):
                        active[slot] = ActiveEpisode(*entry, [envs.reset(slot, entry[1])])
                        check_step(envs.spec, active[slot].steps[0], entry[1], 0)
                if not active:
                    return
                plans = decide({slot: self._agent_input(slot, episode) for slot, episode in active.items()})
                used += self._advance(active, plans, budget - used)
                for slot in [slot for slot in sorted(active) if active[slot].steps[-1].done]:
                    yield active.pop(slot).finish()
        yield from (active[slot].finish() for slot in sorted(active) if active[slot].plans)

    def _agent_input(self, slot: int, episode: ActiveEpisode) -> AgentInput:
        obs = self._envs.state(slot) if self._controller.agent.sees_state else episode.steps[-1].obs
        return AgentInput(obs, np.uint32(episode.seed), np.int32(len(episode.plans)))

    def _advance(self, active: dict[int, ActiveEpisode], plans: dict[int, np.ndarray], allowed: float) -> int:
        """One agent step in each slot, within `allowed` env steps. Returns how many it took."""
        repeats: dict[int, int] = {}
        for slot in sorted(active):
            check_action(plans[slot], active[slot].seed, len(active[slot].plans))
            repeats[slot] = int(min(self._repeat, allowed))
            allowed -= repeats[slot]
        arrived = step_repeatedly(self._envs, {slot: plan[0] for slot, plan in plans.items()}, repeats)
        for slot, (step, taken) in arrived.items():
            active[slot].add(self._envs.spec, step, plans[slot], taken)
        return sum(taken for _, taken in arrived.values())


def step_repeatedly(
    envs: HostEnvs, actions: Any, repeats: dict[int, int], with_images: bool = True
) -> dict[int, tuple[Step, int]]:
    """Holds `actions[slot]` for `repeats[slot]` env steps, or to the episode's end."""
    arrived: dict[int, tuple[Step, int]] = {}
    left = {slot: count for slot, count in repeats.items() if count}
    while left:
        for slot, steps in zip(left, _hold(envs, left, np.stack([actions[i] for i in left])), strict=True):
            for step in steps:
                earlier, taken = arrived.get(slot, (None, 0))
                arrived[slot] = step if earlier is None else earlier.then(step), taken + 1
        left = {
            i: repeats[i] - arrived[i][1]
            for i in left
            if arrived[i][1] < repeats[i] and not arrived[i][0].done
        }
    if envs.spec.image and with_images:
        frame = cast(ImageEnvs, envs).frame
        return {slot: (step._replace(obs=frame(slot)), taken) for slot, (step, taken) in arrived.items()}
    return arrived


def _hold(envs: HostEnvs, left: dict[int, int], actions: np.ndarray) -> list[list[Step]]:
    """At least one step of each slot. Envs in another process take several in one call."""
    if hold := getattr(envs, "hold", None):
        return hold(list(left), actions, list(left.values()))
    return [[step] for step in envs.step(list(left), actions)]
