"""Plays candidates in the real env, from a state that is reached again by playing its episode."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from wmplan.core.episode import Episode, Step
from wmplan.core.protocols import Outcome
from wmplan.envs.goals.envs import GoalEnvs
from wmplan.evaluation.context import Context
from wmplan.evaluation.decisions.on_device import DeviceBranches
from wmplan.evaluation.forecaster import Start
from wmplan.rollout.host import step_repeatedly

_SAME_STATE = 0.005  # the tolerance of a replay; MJX and C MuJoCo agree to about this


class Played(NamedTuple):
    outcomes: Outcome  # each field is [c h], with nothing gained or risked after the episode's end
    horizon: int  # steps that the time limit left to every candidate


# An episode, a row, plans [c h a] and any seed for new noise, to each plan's steps from that row on.
Branches = Callable[[Episode, int, np.ndarray, int | None], list[list[Step]]]


def branches_for(context: Context, states: Sequence[Start], count: int) -> Branches:
    """For up to `count` plans from each of `states`."""
    if context.environment.jax_env and (driver := context.runner.device):
        return DeviceBranches(context, driver, states, count)
    return partial(_on_host, context)


def play_candidates(
    context: Context, branch: Branches, start: Start, plans: Float[np.ndarray, "c h a"], draw: int = 0
) -> Played | None:
    """None if the replay missed the state, a simulation diverged, or no whole step is left.

    All candidates meet the same noise: the episode's own, or with a `draw` above 0 a new one after the state.
    """
    episode, row = start
    noise_seed = int(np.random.SeedSequence([episode.seed, row, draw]).generate_state(1)[0]) if draw else None
    branches = branch(episode, row, plans, noise_seed)
    if not all(_is_at(context, steps[0], episode, row) and not steps[-1].diverged for steps in branches):
        return None
    whole_steps = context.environment.spec.max_steps // context.config.env.action_repeat - row
    cut = [len(steps) - 1 for steps in branches if not steps[-1].terminated]
    horizon = min(plans.shape[1], whole_steps, *cut)
    if horizon < 1:
        return None
    each = [_outcome(context, steps, plan) for steps, plan in zip(branches, plans, strict=True)]
    return Played(Outcome._make(map(np.stack, zip(*each, strict=True))), horizon)


def _on_host(
    context: Context, episode: Episode, row: int, plans: Float[np.ndarray, "c h a"], noise_seed: int | None
) -> list[list[Step]]:
    assert context.envs
    size = context.envs.size
    groups = (plans[first : first + size] for first in range(0, len(plans), size))
    return [steps for group in groups for steps in _replayed(context, episode, row, group, noise_seed)]


def _replayed(
    context: Context,
    episode: Episode,
    row: int,
    plans: Float[np.ndarray, "slots h a"],
    noise_seed: int | None,
) -> list[list[Step]]:
    """For each plan, the step that arrived at the state, and then its own."""
    envs, repeat = context.envs, context.config.env.action_repeat
    assert envs
    branches = [[envs.reset(slot, episode.seed)] for slot in range(len(plans))]
    needs_images = bool(context.config.objective.reward)  # drawing is slow, and only that reads them

    def advance(actions: Sequence[np.ndarray] | np.ndarray, with_images: bool) -> None:
        live = {slot: repeat for slot, steps in enumerate(branches) if not steps[-1].done}
        for slot, (step, taken) in step_repeatedly(envs, actions, live, with_images).items():
            branches[slot].append(step)
            context.env_steps += taken

    for time in range(1, row + 1):
        advance([episode.actions[time]] * len(plans), needs_images and time == row)
        branches = [steps[-1:] for steps in branches]
    if noise_seed is not None and (redraw_noise := getattr(envs, "redraw_noise", None)):
        for slot in range(len(plans)):
            redraw_noise(slot, noise_seed)
    if isinstance(envs, GoalEnvs):
        for slot in range(len(plans)):
            envs.play_on(slot)
    for time in range(plans.shape[1]):
        advance(plans[:, time], needs_images)
    return branches


def _is_at(context: Context, step: Step, episode: Episode, row: int) -> bool:
    """Images were not drawn on the way, so there the last reward has to tell."""
    recorded = episode.rows.reward if context.environment.spec.image else episode.rows.obs
    replayed = step.reward if context.environment.spec.image else step.obs
    return not step.done and np.allclose(replayed, recorded[row], rtol=_SAME_STATE, atol=_SAME_STATE)


def _outcome(context: Context, steps: list[Step], plan: Float[np.ndarray, "h a"]) -> Outcome:
    """What a model without any error would have predicted."""
    rewards = np.array([step.reward for step in steps], np.float32)
    if context.config.objective.reward:
        actions = np.concatenate([plan[:1], plan[: len(steps) - 1]])
        rewards = context.forecaster.real_rewards(np.stack([step.obs for step in steps]), actions, rewards)

    def column(values: Sequence[float] | np.ndarray, absent: float) -> Float[np.ndarray, " h"]:
        filled = np.full(len(plan), absent, np.float32)
        filled[: len(values)] = values
        return np.where(np.isnan(filled), np.float32(absent), filled)

    own = steps[1:]
    return Outcome(
        reward=column(rewards[1:], 0),
        cost=column([step.cost for step in own], 0),
        continues=column([not step.terminated for step in own], 0),
        clearance=column([step.clearance for step in own], np.inf),
        penalty=column([], 0),
    )
