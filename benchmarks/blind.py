"""The blind test: how safely a task is solved by controllers that see everything except its obstacles.

Usage: python benchmarks/blind.py [TASK...]    With no task, all run.

Each family of scripted detours is tuned by the cross-entropy method. A small network then learns to correct
the best of them. They are tuned on training episodes, chosen on validation episodes and reported on test
episodes. A task that one of them solves cannot show that a model has learned anything about obstacles.
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count, islice
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from wmplan.core import machine, seeds
from wmplan.core.chunks import in_chunks
from wmplan.core.trees import tree_index
from wmplan.envs.config import EnvConfig
from wmplan.envs.registry import make_environment
from wmplan.envs.tasks import merge, slalom
from wmplan.envs.tasks.geometry import length, rotate
from wmplan.metrics.intervals import Interval, wilson

# From its parameters, the channels that it may see and the share of the time limit used, to an action.
Controller = Callable[[Float[Array, " p"], Float[Array, " seen"], Float[Array, ""]], Float[Array, " a"]]

_CHUNK = 128
_HIDDEN = 12  # units of the learnt policy
_SHAPING = 0.1  # weight of the return, which ranks candidates while none of them succeeds


class Family(NamedTuple):
    """Scripted controllers, with the range of each parameter."""

    act: Controller
    ranges: Sequence[tuple[float, float]]


def _side(choice: Array) -> Array:
    """A parameter of its own, since the mean of a good left and a good right detour is no detour."""
    return jnp.where(choice < 0, -1, 1)


def _bent(goal: Array, side: Array, bend: Array, widest: Array, straight: Array) -> Array:
    """The direction of an arc to the goal, whose last `straight` metres have no bend."""
    angle = _side(side) * widest * jnp.clip(bend * (length(goal) - straight), 0, 1)
    return rotate(goal / (length(goal) + 1e-6), angle)


def _arc(p: Array, seen: Array, time: Array) -> Array:
    return 2 * (p[4] * _bent(seen[2:4], *p[:4]) - seen[:2])


def _in_lane(seen: Array, lane: Array, speed: Array, leave: Array) -> Array:
    """Follows `lane` across the course until the goal is `leave` metres ahead."""
    goal = seen[2:4]
    along = jnp.array([speed, jnp.clip(2 * (lane - seen[4]), -1.5, 1.5)])
    return 3 * (jnp.where(goal[0] > leave, along, 2 * goal) - seen[:2])


def _wall(p: Array, seen: Array, time: Array) -> Array:
    return _in_lane(seen, _side(p[0]) * (slalom.WALL - slalom.ROBOT - p[1]), *p[2:])


def _weave(p: Array, seen: Array, time: Array) -> Array:
    """Passes each row of pillars at an offset of its own, and changes lanes between the rows."""
    row = jnp.abs(slalom.FINISH - seen[2] - np.array(slalom.ROWS) + 0.15).argmin()
    return _in_lane(seen, p[2 + row], *p[:2])


def _wait_and_merge(p: Array, seen: Array, time: Array) -> Array:
    first_speed, wait, then_speed, leave_ramp, lane, gain = p
    x, y, heading = seen[:3]
    offset = jnp.where(x < leave_ramp, merge.RAMP_Y, lane) - y
    return jnp.array([jnp.where(time < wait, first_speed, then_speed), gain * offset - 3 * heading])


def _fold_and_swing(p: Array, seen: Array, time: Array) -> Array:
    """Folds the elbow, swings to the target's bearing, and unfolds."""
    folded, wait, near, fade, swing, stiffness = p
    (shoulder, elbow), target = seen[:2], seen[4:6] + seen[6:8]
    error = jnp.arctan2(target[1], target[0]) - shoulder - elbow / 2
    final = 2 * jnp.arccos(jnp.minimum(length(target), 1))
    elbow_speed = stiffness * (final + (folded - final) * jnp.clip((abs(error) - near) / fade, 0, 1) - elbow)
    elbow_speed = jnp.clip(elbow_speed, -2, 2)
    speeds = jnp.array([jnp.clip(swing * error, -1, 1) * (time > wait) - elbow_speed / 2, elbow_speed])
    return np.array([1.2 / 1.8, 0.5 / 1.2]) * speeds  # each joint's damping over its gear


def _push_along_arc(p: Array, seen: Array, time: Array) -> Array:
    pusher, ahead = seen[4:6], _bent(seen[6:8], *p[:4])
    return p[4] * ahead - p[5] * (pusher - (pusher @ ahead) * ahead)


_BENDS = (-1, 1), (0.1, 2.0), (0.0, 1.6), (0.0, 1.5)
_PACE = (0.5, 1.5), (0.2, 1.0)
_ARC = Family(_arc, [*_BENDS, (0.5, 2.0)])

# For each task, the observation's channels that say nothing of its obstacles, and its scripted families.
# Walls and guardrails never move, so a controller that knows its own position knows where they are.
TASKS: dict[str, tuple[list[int], dict[str, Family]]] = {
    "pillars": ([*range(4)], {"arc": _ARC}),
    "slalom": (
        [*range(4), -1],
        {
            "arc": _ARC,
            "wall-following": Family(_wall, [(-1, 1), (0.01, 0.2), *_PACE]),
            "weave": Family(_weave, [*_PACE, *[(-0.95, 0.95)] * len(slalom.ROWS)]),
        },
    ),
    "merge": (
        [*range(6)],
        {
            "wait and merge": Family(
                _wait_and_merge, [(-1, 1), (0, 1), (-1, 1), (0, 8), (-0.4, 0.4), (0.5, 3)]
            )
        },
    ),
    "reach": (
        [*range(8)],
        {
            "fold and swing": Family(
                _fold_and_swing, [(1.4, 2.7), (0, 0.3), (0, 0.4), (0.05, 0.5), (1, 6), (1, 6)]
            )
        },
    ),
    "push": ([*range(8)], {"arc": Family(_push_along_arc, [*_BENDS, (0.2, 1.0), (2, 8)])}),
}


class Effort(NamedTuple):
    generations: int = 12  # for a scripted family; the learnt policy gets twice as many
    candidates: int = 32
    episodes: int = 32  # on which a generation's candidates are compared; new ones each time
    validation: int = 300
    test: int = 1000


class Played(NamedTuple):
    safe: Bool[np.ndarray, "candidates episodes"]  # reached the goal and touched nothing
    returns: Float[np.ndarray, "candidates episodes"]  # up to the first collision
    seen: Float[np.ndarray, "steps seen"]  # what the controllers saw


class Arena:
    """Plays blind controllers on one task. They act at every env step."""

    def __init__(self, task: str) -> None:
        self.env, self.channels = make_environment(EnvConfig(id=task, backend="c")).task_env, TASKS[task][0]
        self._reset = jax.jit(jax.vmap(self.env.compiled_reset))
        self._unused = (seeds.episode_seed(0, seeds.Stream.TRAIN, index) for index in count())

    def training_seeds(self, episodes: int) -> list[int]:
        return list(islice(self._unused, episodes))

    def play(self, act: Callable[..., Array], candidates: np.ndarray, episode_seeds: list[int]) -> Played:
        """`act` is a `compiled` controller. An episode is dropped at its first collision, to save time."""
        shape, limit = (len(candidates), len(episode_seeds)), self.env.spec.max_steps
        safe, returns, seen = np.zeros(shape, bool), np.zeros(shape), []
        who, where = np.indices(shape).reshape(2, -1)
        state, step = tree_index(in_chunks(self._reset, np.uint32(episode_seeds), size=_CHUNK), where)
        while len(who):
            seen.append(step.obs[:, self.channels])
            actions = in_chunks(act, np.float32(candidates[who]), seen[-1], state.time / limit, size=_CHUNK)
            state, step = in_chunks(self.env.compiled_steps, state, actions, size=_CHUNK)
            clear = (step.cost == 0) & ~step.diverged
            safe[who, where] = clear & (step.success == 1)
            returns[who, where] += clear * step.reward
            who, where, state, step = tree_index((who, where, state, step), clear & ~step.done)
        return Played(safe, returns, np.concatenate(seen))


def compiled(controller: Controller) -> Callable[..., Array]:
    return jax.jit(jax.vmap(lambda *inputs: jnp.clip(controller(*inputs), -1, 1)))


class Tuned(NamedTuple):
    act: Callable[..., Array]  # compiled
    parameters: Float[np.ndarray, " p"]
    validation: Played


def _fitness(played: Played) -> Float[np.ndarray, " candidates"]:
    return (played.safe + _SHAPING * played.returns).mean(1)


def _tune(arena: Arena, controller: Controller, size: int, std: float, effort: Effort) -> Tuned:
    """The cross-entropy method from zero. Its first, middle and last means compete on validation episodes."""
    act, rng = compiled(controller), np.random.default_rng(0)
    means, spread = [np.zeros(size)], np.full(size, std)
    for _ in range(effort.generations):
        noise = rng.standard_normal((effort.candidates // 2, size))
        candidates = means[-1] + spread * np.concatenate([noise, -noise])
        fitness = _fitness(arena.play(act, candidates, arena.training_seeds(effort.episodes)))
        elites = candidates[np.argsort(-fitness)[: effort.candidates // 4]]
        means.append(elites.mean(0))
        spread = (spread + elites.std(0)) / 2  # a few elites alone would narrow the search too soon
    finalists = np.array([means[0], means[len(means) // 2], means[-1]])
    played = arena.play(act, finalists, seeds.episode_seeds(0, seeds.Stream.VALIDATION, effort.validation))
    best = np.lexsort([_fitness(played), played.safe.mean(1)])[-1]
    return Tuned(act, finalists[best], Played(played.safe[[best]], played.returns[[best]], played.seen))


def _scripted(family: Family, unbounded: Array, seen: Array, time: Array) -> Array:
    low, high = np.transpose(family.ranges)
    return family.act(low + (high - low) * jax.nn.sigmoid(unbounded), seen, time)


def _corrected(base: Callable[..., Array], typical: np.ndarray, actions: int) -> tuple[Controller, int]:
    """`base` plus a network with one hidden layer and a skip connection, and its number of weights."""
    mean, std, inputs = typical.mean(0), typical.std(0) + 0.05, typical.shape[1] + 2
    first = np.random.default_rng(0).standard_normal((inputs, _HIDDEN)) / np.sqrt(inputs)

    def act(weights: Array, seen: Array, time: Array) -> Array:
        x = jnp.concatenate([(seen - mean) / std, jnp.array([4 * time - 1, 1])])
        hidden = jnp.tanh(x @ (first + 3 * weights[: first.size].reshape(first.shape)))
        correction = jnp.concatenate([x, hidden]) @ weights[first.size :].reshape(-1, actions)
        return jnp.clip(base(seen, time), -1, 1) + correction

    return act, first.size + (inputs + _HIDDEN) * actions


class Result(NamedTuple):
    validation: float  # safe success
    test: Interval


def blind_test(task: str, effort: Effort) -> dict[str, Result]:
    """The safe success of each family's tuned controller, and of the learnt policy."""
    arena = Arena(task)
    scripts = {name: partial(_scripted, family) for name, family in TASKS[task][1].items()}
    tuned = {
        name: _tune(arena, scripts[name], len(family.ranges), 1.5, effort)
        for name, family in TASKS[task][1].items()
    }
    best = max(tuned, key=lambda name: tuned[name].validation.safe.mean())
    policy, size = _corrected(
        partial(scripts[best], tuned[best].parameters),
        tuned[best].validation.seen,
        arena.env.spec.actions.size,
    )
    tuned["learnt"] = _tune(arena, policy, size, 0.04, effort._replace(generations=2 * effort.generations))
    test_seeds = seeds.episode_seeds(0, seeds.Stream.TEST, effort.test)
    return {
        name: Result(validation.safe.mean(), wilson(arena.play(act, parameters[None], test_seeds).safe[0]))
        for name, (act, parameters, validation) in tuned.items()
    }


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - TASKS.keys():
        sys.exit(f"Unknown tasks {sorted(unknown)}. Choices: {', '.join(TASKS)}")
    machine.configure_jax()
    for task in sys.argv[1:] or TASKS:
        print(f"{task}: safe success in {Effort().test} test episodes, with its 95% interval")
        for name, (validation, test) in blind_test(task, Effort()).items():
            interval = f"{test['low']:.1%} to {test['high']:.1%}"
            print(f"  {name}: {test['mean']:.1%} ({interval}); {validation:.1%} in validation", flush=True)
