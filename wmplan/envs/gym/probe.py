"""Short trials of a Gymnasium env with random actions. Their steps count as evaluation."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import zip_longest
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from wmplan.core.episode import Step
from wmplan.core.errors import InputError
from wmplan.core.seeds import probe_seeds
from wmplan.core.spec import Spec
from wmplan.envs.gym.vector import GymVectorEnv, Signal
from wmplan.envs.pixels import GymPixels, Unobserved
from wmplan.envs.remote.suites import suite_of

_SUITE_EPISODES = 2  # fewer for a pinned suite, whose seeding is known to work and whose resets are slow
_EPISODES = 12  # an env that picks one of two starts regardless of the seed passes once in 4,096 tries
_STEPS = 200  # a budget for playing whole episodes, since noise or a hidden goal may show only late
_FEWEST_STEPS = 2  # played in each episode once that budget is spent
_DRAWN_STEPS = 50  # an episode's rendered image must change within this many steps
_GREY_LEVELS = 2  # the tolerance for two GPU renderings of one scene
_SEARCH_EPISODES = 64
_SEARCH_STEPS = 2000
_HOLD = 5  # steps; a held action gets further from the start

_UNSEEDED = (
    "It draws from a source that the seed does not reach. Call super().reset(seed=seed) first in reset, and "
    "draw every random number there or in step from self.np_random: none in __init__, and none from "
    "np.random.default_rng(), a space's sample() or the clock."
)
_CARRIED_OVER = (
    "Something carries over a reset, or is shared between its copies, such as a generator of its own, a "
    "counter or a wrapper's running statistics. Call super().reset(seed=seed) first in reset, draw from "
    "self.np_random, and set all other state anew there. Leave out wrappers such as NormalizeObservation and "
    "NormalizeReward, or freeze them with update_running_mean = False."
)

Row = dict[str, list[np.ndarray]]  # what one step gave, by the name that a message uses


class _Trial(NamedTuple):
    seed: int
    actions: Float[np.ndarray, "t a"]
    rows: list[Row]  # the reset, and then one for each step


def check_replayable(name: str, envs: GymVectorEnv, make_envs: Callable[[int], GymVectorEnv]) -> None:
    """Refuses an env unless a seed and the actions fix its episode, whatever any copy played before.

    Paired statistics, resuming and replays all rest on that. `envs` has two copies that have not
    played yet, and `make_envs` makes any number of new ones.
    """
    trials = _first_trials(envs, _SUITE_EPISODES if suite_of(name) else _EPISODES)
    # Replay the episodes in reverse order, interleaved on two copies of the env.
    for pair in zip(trials[::-2], trials[-2::-2], strict=True):
        if difference := _first_difference(envs, pair):
            cause = _CARRIED_OVER if _new_copies_agree(make_envs, trials) else _UNSEEDED
            raise InputError(
                f"The seed does not fix the episodes of {name!r}, so its scores could be neither compared "
                f"nor repeated: {difference}. {cause}"
            )


def check_drawn(name: str, envs: GymPixels) -> None:
    """Refuses a rendering that shows nothing of the episode, such as a blank one."""
    rng = np.random.default_rng(0)
    seeds = probe_seeds(_EPISODES)
    first = envs.reset(0, seeds[0]).obs
    for seed in seeds:
        if (envs.reset(0, seed).obs != first).any():
            return
        for action in _random_actions(rng, envs.spec, _DRAWN_STEPS):
            [step] = envs.step([0], action[None])
            envs.notes.trial_steps += 1
            if (envs.frame(0) != first).any():
                return
            if step.done:
                break
    raise InputError(
        f"{name!r} is drawn as the same picture whatever happens in it, so env.pixels would show the agent "
        "nothing. Draw the state in render(), choose another env.camera, or observe uint8 images."
    )


def _first_trials(envs: GymVectorEnv, episodes: int) -> list[_Trial]:
    rng = np.random.default_rng(0)
    trials = []
    left = _STEPS
    for seed in probe_seeds(episodes):
        actions = _random_actions(rng, envs.spec, max(left, _FEWEST_STEPS))
        rows = list(_play(envs, 0, seed, actions))
        trials.append(_Trial(seed, actions, rows))
        left -= len(rows) - 1
    return trials


def _random_actions(rng: np.random.Generator, spec: Spec, steps: int) -> Float[np.ndarray, "t a"]:
    drawn = rng.uniform(-1, 1, (steps, spec.actions.size))
    return drawn.repeat(_HOLD, 0)[:steps].astype(np.float32)


def _play(envs: GymVectorEnv, slot: int, seed: int, actions: Float[np.ndarray, "t a"]) -> Iterator[Row]:
    yield _row(envs, slot, envs.reset(slot, seed))
    for action in actions:
        [step] = envs.step([slot], action[None])
        envs.notes.trial_steps += 1
        yield _row(envs, slot, step)
        if step.done:
            return


def _row(envs: GymVectorEnv, slot: int, step: Step) -> Row:
    env = envs.envs[slot]
    parts = {
        "observation": env.latest if isinstance(env, Unobserved) else step.obs,
        "reward": step.reward,
        "success flag": step.success == 1,
        "collision flag": step.cost == 1,
        "cost": np.nan_to_num(step.safety_cost),
        "ending": [step.terminated, step.truncated, step.diverged],
    }
    return {name: [np.array(leaf) for leaf in jax.tree.leaves(part)] for name, part in parts.items()}


def _first_difference(envs: GymVectorEnv, trials: Sequence[_Trial]) -> str | None:
    """Plays each trial again on a copy of its own, one step of each in turn."""
    replays = [_play(envs, slot, trial.seed, trial.actions) for slot, trial in enumerate(trials)]
    for time, rows in enumerate(zip_longest(*replays)):
        for trial, row in zip(trials, rows, strict=True):
            for part, values in (row or {}).items():
                if not all(map(_agree, values, trial.rows[time][part])):
                    when = f"at step {time}, under the same actions" if time else "at the start"
                    return f"two episodes from reset(seed={trial.seed}) differed in the {part} {when}"
    return None


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    """To within rounding."""
    if first.shape != second.shape:
        return False
    if first.dtype.kind not in "biuf":  # under env.pixels, an entry that the agent never sees may be anything
        return True
    if first.dtype == np.uint8 and first.ndim > 1:
        return bool((np.abs(first.astype(np.int16) - second) <= _GREY_LEVELS).all())
    if (first == second).all():  # the usual case, and far quicker to test
        return True
    is_broken = ~(np.isfinite(first) & np.isfinite(second))  # reported later, by the run
    return bool((np.isclose(first, second, rtol=1e-6, atol=1e-9) | is_broken).all())


def _new_copies_agree(make_envs: Callable[[int], GymVectorEnv], trials: list[_Trial]) -> bool:
    """Whether a new copy repeats the first one when it plays the same trials in the same order."""
    with closing(make_envs(1)) as envs:
        return not any(_first_difference(envs, [trial]) for trial in trials)


def search_for(signal: Signal, make_envs: Callable[[int], GymVectorEnv]) -> None:
    """Acts at random until the env reports `signal`, which its notes then hold, or the steps are spent."""
    rng = np.random.default_rng(0)
    left = _SEARCH_STEPS
    with closing(make_envs(1)) as envs:
        for seed in probe_seeds(_SEARCH_EPISODES):
            rows = sum(1 for _ in _play(envs, 0, seed, _random_actions(rng, envs.spec, left)))
            left -= rows - 1
            if signal in envs.notes.signals or not left:
                return
