"""Finds the start and the goal that an episode's seed stands for. No model has a say in them."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from wmplan.core import seeds
from wmplan.core.episode import GOAL_KINDS, Goal
from wmplan.core.errors import InputError
from wmplan.envs.goals.criteria import State
from wmplan.envs.goals.world import World

LATEST_START = 25  # env steps into a walk
_CORRELATION = 0.9  # of successive actions; independent ones hardly leave the start
_BOLDNESS = 0.15, 1.0  # each walk draws the standard deviation of its actions from this range
_ATTEMPTS = 1000


class Pair(NamedTuple):
    seed: int
    lead_in: Float[np.ndarray, "t a"]  # from the reset to the start
    goal_state: State
    goal: Goal


class Walk(NamedTuple):
    seed: int
    actions: Float[np.ndarray, "t a"]
    states: Float[np.ndarray, "t+1 s"]


def walk(world: World, slot: int, seed: int, length: int) -> Walk:
    """Correlated random actions. It stops before a step that ends the episode or leaves the view."""
    rng = np.random.default_rng(seed)
    space = world.envs.spec.actions
    noise = rng.normal(size=(length, space.size))
    for t in range(1, length):
        noise[t] = _CORRELATION * noise[t - 1] + np.sqrt(1 - _CORRELATION**2) * noise[t]
    bounded = (np.exp(rng.uniform(*np.log(_BOLDNESS))) * noise).clip(-1, 1)
    actions = (np.eye(space.size)[noise.argmax(-1)] if space.discrete else bounded).astype(np.float32)
    world.reset(slot, seed)
    states = [world.state(slot)]
    for action in actions:
        [step] = world.step([slot], action[None])
        if step.done or not world.criterion.in_view(state := world.state(slot)):
            break
        states.append(state)
    return Walk(seed, actions[: len(states) - 1], np.stack(states))


def find_pair(world: World, slot: int, seed: int, along: int) -> Pair:
    """Seeds take turns between near and far goals. The walks have seeds of the same stream."""
    kind = GOAL_KINDS[seed % len(GOAL_KINDS)]
    rng = np.random.default_rng(seed)
    earlier = None
    for attempt in range(_ATTEMPTS):
        own = walk(world, slot, seeds.sibling_seed(seed, attempt), LATEST_START * (kind == "near") + along)
        last = len(own.actions)
        if kind == "near":
            source, rows = own, [(row, row + along) for row in rng.permutation(max(last - along + 1, 0))]
        else:
            source, rows = earlier or own, [(0, last)] if earlier else []
        for start, end in rows:
            if world.criterion.makes_a_test(kind, source.states[start], own.states[end]):
                world.replay(slot, own.seed, own.actions[:end])
                goal = Goal(world.observation(slot), kind)
                return Pair(source.seed, source.actions[:start], own.states[end], goal)
        earlier = own
    raise InputError(
        f"{_ATTEMPTS} episodes of random actions gave no {kind} goal. Either they end within goals.along = "
        f"{along} steps, or they never move further than the tolerance of {world.criterion.tolerance:g}. "
        "Lower goals.along or goals.tolerance."
    )
