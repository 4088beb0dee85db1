"""Plays episodes on envs that are stepped from Python."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from wmplan.core import optional
from wmplan.core.episode import Episode, Goal, Step
from wmplan.core.protocols import HostEnvs, ImageEnvs, Params
from wmplan.rollout.checks import check_action, check_step
from wmplan.rollout.controller import AgentInput, Controller


@dataclass
class ActiveEpisode:
    index: int
    seed: int
    steps: list[Step]
    plans: list[np.ndarray] = field(default_factory=list)
    env_steps: int = 0
    goal: Goal | None = None

    def finish(self, start: int = 0) -> Episode:
        """From the row `start` on."""
        plans = self.plans[start:]
        actions = [plan[0] for plan in plans]
        steps = self.steps[start:]
        return Episode.from_steps(self.index, self.seed, steps, actions, self.env_steps, plans, self.goal)

    def agent_input(self) -> AgentInput:
        goal = self.goal.obs if self.goal else None
        return AgentInput(self.steps[-1].obs, np.uint32(self.seed), np.int32(len(self.plans)), goal)


@dataclass
class Slots:
    """The episode in progress in each of `envs`. Every step and every plan is checked."""

    envs: HostEnvs
    repeat: int
    # Episodes from this index on repeat their first image, since drawing is slow.
    drawn: float = field(default=math.inf, kw_only=True)
    active: dict[int, ActiveEpisode] = field(default_factory=dict, init=False)

    def reset(self, slot: int, index: int, seed: int) -> None:
        step = self.envs.reset(slot, seed)
        check_step(self.envs.spec, step, seed, 0)
        self.active[slot] = ActiveEpisode(index, seed, [step], goal=optional.goal(self.envs, slot))

    def advance(self, plans: Mapping[int, np.ndarray], allowed: float = math.inf) -> int:
        """One agent step in each slot that has a plan, within `allowed` env steps. Returns those taken."""
        repeats: dict[int, int] = {}
        for slot in sorted(plans):
            check_action(plans[slot], self.active[slot].seed, len(self.active[slot].plans))
            repeats[slot] = int(min(self.repeat, allowed))
            allowed -= repeats[slot]
        actions = {slot: plan[0] for slot, plan in plans.items()}
        arrived = step_repeatedly(self.envs, actions, repeats, with_images=False)
        for slot, (step, taken) in arrived.items():
            episode = self.active[slot]
            if self.envs.spec.image:
                is_drawn = episode.index < self.drawn
                image = cast(ImageEnvs, self.envs).frame(slot) if is_drawn else episode.steps[0].obs
                step = step._replace(obs=image)
            check_step(self.envs.spec, step, episode.seed, len(episode.steps))
            episode.steps.append(step)
            episode.plans.append(plans[slot].copy())
            episode.env_steps += taken
        return sum(taken for _, taken in arrived.values())


@dataclass
class HostDriver:
    """A slot that finishes takes the next seed. Every episode that starts is played out and returned."""

    envs: HostEnvs
    controller: Controller
    repeat: int = 1
    drawn: float = math.inf  # as in `Slots`

    def play(
        self, params: Params, episode_seeds: Iterable[int], quota: float = math.inf, budget: float = math.inf
    ) -> Iterator[Episode]:
        """Yields episodes as they end. `Driver` explains the limits."""
        pending = enumerate(episode_seeds)
        slots = Slots(self.envs, self.repeat, drawn=self.drawn)
        active = slots.active
        used = 0
        with self.controller.batch(params, self.envs.size) as decide:
            while used < budget:
                for slot in range(self.envs.size):
                    if slot not in active and used < quota and (entry := next(pending, None)):
                        slots.reset(slot, *entry)
                if not active:
                    return
                plans = decide({slot: self._agent_input(slot, episode) for slot, episode in active.items()})
                used += slots.advance(plans, budget - used)
                for slot in [slot for slot in sorted(active) if active[slot].steps[-1].done]:
                    yield active.pop(slot).finish()
        yield from (active[slot].finish() for slot in sorted(active) if active[slot].plans)

    def _agent_input(self, slot: int, episode: ActiveEpisode) -> AgentInput:
        seen = episode.agent_input()
        return seen._replace(obs=self.envs.state(slot)) if self.controller.agent.sees_state else seen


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
