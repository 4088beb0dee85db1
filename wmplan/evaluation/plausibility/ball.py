"""The violations of the `ball` scene.

All but solidity and gravity are quadruplets, as in IntPhys (Riochet et al., 2018): two possible throws,
and each one's start joined to the other's end. The impossible clips then hold exactly the frames of the
possible ones. Where the join is behind the screen, they hold exactly their finite differences too.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from wmplan.core.trees import tree_concat, tree_index
from wmplan.envs.mujoco.scenes import SceneSimulator, Trajectories
from wmplan.envs.task import Sim
from wmplan.envs.tasks.ball import ENV_STEP, RADII, SPEEDS, in_play, is_visible, with_ball
from wmplan.evaluation.plausibility.clips import (
    Clips,
    Maker,
    Pairs,
    around,
    collect_pairs,
    random_row,
    spliced,
)

HALF = 10  # agent steps on each side of the event
_ROLLOUTS = 256  # in one attempt
# The sizes of a subtle and of a gross violation.
_JUMP = 0.06, 0.3  # metres; a step is about 0.13
_KICK = 0.2, 0.7  # m/s
_GRAVITY = 0.6, 0.0  # factors
_SINK = 0.2  # metres that the ball sinks into the wall, where it does not pass through
# Rows by which the spliced throw is ahead. With more, the time under cover would give the violation away.
_LEAD, _BOUNCE_LEAD = 1, (1, 2)


def makers(simulator: SceneSimulator) -> dict[str, Maker | str]:
    attempts: dict[str, Callable[..., Pairs | None]] = {
        "solidity": _solidity,
        "continuity": partial(_quadruplets, _other_position),
        "permanence": _permanence,
        "gravity": _gravity,
        "inertia": partial(_quadruplets, _other_speed),
        "shape": partial(_quadruplets, _other_size),
        "exit_time": partial(_under_cover, _earlier_throw),
        "exit_place": partial(_under_cover, _earlier_bounces),
    }

    def make(kind: str, rng: np.random.Generator, count: int) -> Pairs | str:
        reason = f"no episode has {HALF} agent steps on each side of such an event"
        return collect_pairs(simulator, partial(attempts[kind], simulator, rng), count, reason)

    return {kind: partial(make, kind) for kind in attempts}


def _simulate(
    simulator: SceneSimulator, starts: Sim, steps: int | None = None, **changes: object
) -> Trajectories:
    no_actions = np.zeros((len(starts.qpos), steps or max(simulator.rows, 1), 1), np.float32)
    return simulator.play(starts, no_actions, **changes)


def _throws(
    simulator: SceneSimulator, rng: np.random.Generator, allowed: Callable[[Trajectories], np.ndarray]
) -> tuple[Trajectories, np.ndarray]:
    """Throws that have an allowed row, and one such row of each."""
    trajectories = _simulate(simulator, simulator.starts(rng, _ROLLOUTS))
    events = random_row(rng, allowed(trajectories) & trajectories.sims.extra.any(-1), HALF)
    return tree_index(trajectories, events >= 0), events[events >= 0]


def _visible_around(trajectories: Trajectories) -> np.ndarray:
    """Whether the ball is visible from two rows before each row to one row after it."""
    seen = is_visible(trajectories.sims)
    return np.all([np.roll(seen, shift, 1) for shift in (-1, 0, 1, 2)], 0)


def _before_the_wall(trajectories: Trajectories) -> np.ndarray:
    return _visible_around(trajectories) & (trajectories.collided.cumsum(1) == 0)


def _clips(sims: Sim) -> Clips:
    return Clips(sims, np.zeros((*sims.qpos.shape[:2], 1), np.float32))


def _crossed(one: Sim, other: Sim, subtle: np.ndarray) -> Pairs:
    """Two pairs from each quadruplet: either throw, and its start followed by the other's end."""
    count = len(subtle)
    possible = tree_concat([one, other])
    impossible = tree_concat([spliced(one, other, HALF), spliced(other, one, HALF)])
    pairs = Pairs(_clips(possible), _clips(impossible), np.tile(np.arange(count), 2), np.tile(subtle, 2))
    return tree_index(pairs, np.argsort(pairs.scene, kind="stable"))


def _quadruplets(
    vary: Callable[..., tuple[Sim, np.ndarray]], simulator: SceneSimulator, rng: np.random.Generator
) -> Pairs | None:
    trajectories, events = _throws(simulator, rng, _before_the_wall)
    if not len(events):
        return None
    seconds = (events - 1) * simulator.repeat * ENV_STEP  # until the last row that both clips share
    starts, subtle = vary(tree_index(trajectories.sims, slice(None), 0), rng, seconds)
    other = _simulate(simulator, jax.tree.map(np.float32, starts))
    keep = _before_the_wall(other)[np.arange(len(events)), events]
    return _crossed(*tree_index((*around((trajectories.sims, other.sims), events, HALF), subtle), keep))


def _other_position(start: Sim, rng: np.random.Generator, seconds: np.ndarray) -> tuple[Sim, np.ndarray]:
    (position, velocity, _), subtle = in_play(start), np.arange(len(seconds)) % 2 == 0
    shift = np.where(subtle, *_JUMP) * rng.choice([-1, 1], len(subtle))
    return with_ball(start, start.extra, position + np.outer(shift, [1, 0]), velocity), subtle


def _other_speed(start: Sim, rng: np.random.Generator, seconds: np.ndarray) -> tuple[Sim, np.ndarray]:
    """A throw at another ordinary speed, from where it must start to be at the same place at the event."""
    (position, velocity, _), subtle = in_play(start), np.arange(len(seconds)) % 2 == 0
    kick = np.outer(np.where(subtle, *_KICK) * np.sign(np.mean(SPEEDS) - velocity[:, 0]), [1, 0])
    return with_ball(start, start.extra, position - seconds[:, None] * kick, velocity + kick), subtle


def _other_size(start: Sim, rng: np.random.Generator, seconds: np.ndarray) -> tuple[Sim, np.ndarray]:
    """Another ball, whose lowest point takes the same path. A neighbouring size is the subtle case."""
    (position, velocity, radius), size = in_play(start), start.extra.argmax(-1)
    other = (size + rng.integers(1, 3, len(size))) % 3
    raised = position + np.outer(RADII[other] - radius, [0, 1])
    return with_ball(start, np.eye(3)[other], raised, velocity), abs(other - size) == 1


def _hidden_since_the_last_row(trajectories: Trajectories) -> np.ndarray:
    hidden = ~np.asarray(is_visible(trajectories.sims))
    return hidden & np.roll(hidden, 1, 1)


def _under_cover(
    vary: Callable[[Sim], tuple[Sim, np.ndarray]], simulator: SceneSimulator, rng: np.random.Generator
) -> Pairs | None:
    """Two throws of one ball, swapped while the screen hides both.

    They share two hidden rows, so any three rows in succession of an impossible clip are those of a throw.
    """
    trajectories, events = _throws(
        simulator, rng, lambda throws: _hidden_since_the_last_row(throws) & (throws.collided.cumsum(1) == 0)
    )
    if not len(events):
        return None
    starts, subtle = vary(trajectories.sims)
    both = around((trajectories.sims, _simulate(simulator, starts).sims), events, HALF)
    seen = np.array([is_visible(sims) for sims in both])  # [2 n t]
    keep = ~seen[..., HALF - 1 : HALF + 1].any(-1) & seen[..., :2].all(-1) & seen[..., HALF:].any(-1)
    return _crossed(*tree_index((*both, subtle), keep.all(0)))


def _earlier_throw(throws: Sim) -> tuple[Sim, np.ndarray]:
    """The same throw, made earlier. The ball leaves cover in the right state, too soon or too late."""
    return tree_index(throws, slice(None), _LEAD), np.zeros(len(throws.qpos), bool)


def _earlier_bounces(throws: Sim) -> tuple[Sim, np.ndarray]:
    """The same motion along the floor, with the bounces ahead. The ball leaves on time, at another height."""
    index = np.arange(len(throws.qpos))
    subtle = index % 2 == 0
    start, ahead = (tree_index(throws, index, row) for row in (0, np.where(subtle, *_BOUNCE_LEAD)))
    position, velocity = (
        jnp.where(np.array([True, False]), own, other)
        for own, other in zip(in_play(start)[:2], in_play(ahead)[:2], strict=True)
    )
    return with_ball(start, start.extra, position, velocity), subtle


def _permanence(simulator: SceneSimulator, rng: np.random.Generator) -> Pairs | None:
    """A throw and an empty scene, swapped while the screen hides the ball."""
    trajectories, events = _throws(simulator, rng, _hidden_since_the_last_row)
    if not len(events):
        return None
    thrown = around(trajectories.sims, events, HALF)
    position, velocity, _ = in_play(thrown)
    empty = with_ball(thrown, 0 * thrown.extra, position, velocity)
    seen = is_visible(thrown)
    keep = seen[:, :HALF].any(1) & seen[:, HALF:].any(1)
    return _crossed(*tree_index((thrown, empty, np.zeros(len(events), bool)), keep))


def _with_other_endings(
    trajectories: Trajectories, events: np.ndarray, ends: Callable[[Sim], list[Sim]]
) -> Pairs | None:
    """`ends` gives a subtle and a gross ending from the last row before the event; pairs alternate."""
    if not len(events):
        return None
    real, subtle = around(trajectories.sims, events, HALF), np.arange(len(events)) % 2 == 0
    both = jax.tree.map(lambda *x: np.stack(x), *ends(tree_index(real, slice(None), HALF - 1)))
    altered = spliced(real, tree_index(both, 1 - subtle, np.arange(len(events))), HALF)
    return Pairs(_clips(real), _clips(altered), np.arange(len(events)), subtle)


def _gravity(simulator: SceneSimulator, rng: np.random.Generator) -> Pairs | None:
    trajectories, events = _throws(simulator, rng, _visible_around)
    return _with_other_endings(
        trajectories,
        events,
        lambda last: [_simulate(simulator, last, HALF, gravity=g).sims for g in _GRAVITY],
    )


def _solidity(simulator: SceneSimulator, rng: np.random.Generator) -> Pairs | None:
    offset = np.array([[_SINK, 0, 0], [0, 0, 0]], np.float32)

    def ends(last: Sim) -> list[Sim]:
        sunk = _simulate(simulator, last._replace(mocap=last.mocap + offset), HALF).sims
        through = _simulate(simulator, last, HALF, non_solid=simulator.spec.collision_kinds).sims
        return [sunk._replace(mocap=through.mocap), through]

    return _with_other_endings(*_throws(simulator, rng, lambda throws: throws.first_collision), ends)
