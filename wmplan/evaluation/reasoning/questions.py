"""Questions about contact, answered from the model's rollouts and checked by simulating.

The answers are balanced within groups of scenes that look alike, so that a guess gets chance.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from wmplan import metrics
from wmplan.envs.mujoco.scenes import SceneSimulator, Trajectories, joined, pick
from wmplan.envs.task import Sim
from wmplan.evaluation.reasoning.probe import ModelProbe

_TAKES, _LONGEST, _ROUNDS, _FEWEST = 1024, 36, 12, 10
_MOVED, _ASIDE = 0.4, 0.8  # metres by which a question moves an obstacle


class Asked(NamedTuple):
    shown: Sim  # [n options seen]: one scene for yes or no, and one for each option of a choice
    actions: np.ndarray  # [n rows a]
    answer: np.ndarray  # [n]
    group: np.ndarray  # [n]


Asker = Callable[[SceneSimulator, np.random.Generator], Asked]


def _windows(
    simulator: SceneSimulator, rng: np.random.Generator, rows: int
) -> tuple[Trajectories, np.ndarray]:
    """One window of each of many takes under random actions, and where it starts."""
    steps = max(min(simulator.rows, _LONGEST), rows - 1)
    trajectories = simulator.play(simulator.starts(rng, _TAKES), simulator.wander(rng, _TAKES, steps))
    first = rng.integers(0, steps + 2 - rows, _TAKES)
    usable = np.flatnonzero(~trajectories.over[np.arange(_TAKES), first + rows - 1])
    return pick(trajectories, usable[:, None], first[usable, None] + np.arange(rows)), first[usable]


def _ahead(simulator: SceneSimulator, rng: np.random.Generator, seen: int, ahead: int) -> Asked:
    """Will it touch anything? Scenes are grouped by how near an obstacle is when the picture stops."""
    trajectories, first = _windows(simulator, rng, seen + ahead)
    clearance = np.asarray(jax.vmap(simulator.task.clearance)(pick(trajectories.sims, slice(None), seen - 1)))
    group = np.where(np.isnan(clearance), first, np.nan_to_num(clearance) // 0.1)
    asked = Asked(
        pick(trajectories.sims, slice(None), None, slice(seen)),
        trajectories.actions,
        trajectories.touched[:, seen:].any(1),
        group,
    )
    return pick(asked, ~trajectories.touched[:, :seen].any(1))


def _happened(simulator: SceneSimulator, rng: np.random.Generator) -> Asked:
    """Did it touch anything in the rows that were shown?"""
    trajectories, first = _windows(simulator, rng, 10)
    return Asked(
        pick(trajectories.sims, slice(None), None),
        trajectories.actions,
        trajectories.touched[:, 1:].any(1),
        first,
    )


def _otherwise(
    simulator: SceneSimulator,
    rng: np.random.Generator,
    trajectories: Trajectories,
    obstacle: Any,
    distance: float,
) -> Trajectories:
    angle, start = (
        rng.uniform(0, 2 * np.pi, len(trajectories.actions)),
        pick(trajectories.sims, slice(None), 0),
    )
    mocap, way = start.mocap.copy(), np.stack([np.cos(angle), np.sin(angle), 0 * angle], -1)
    mocap[np.arange(len(mocap)), obstacle] += distance * way * simulator.task.movable_axes
    return simulator.play(start._replace(mocap=mocap), trajectories.actions[:, 1:])


def _what_if(simulator: SceneSimulator, rng: np.random.Generator) -> Asked:
    """Had an obstacle stood elsewhere, would it have touched anything? What did happen tells nothing."""
    trajectories, _ = _windows(simulator, rng, 11)
    other = _otherwise(
        simulator, rng, trajectories, rng.choice(simulator.task.obstacles, len(trajectories.actions)), _MOVED
    )
    shown = pick(other.sims, slice(None), None, slice(1))
    asked = Asked(shown, trajectories.actions, other.touched.any(1), trajectories.touched[:, 1:].any(1))
    return pick(asked, ~other.touched[:, 1] & ~other.over[:, -1])


def _why(simulator: SceneSimulator, rng: np.random.Generator) -> Asked:
    """Which obstacle caused the contact? It is the only one without which there would have been none."""
    trajectories, _ = _windows(simulator, rng, 11)
    trajectories = pick(
        trajectories,
        np.append(np.flatnonzero(trajectories.touched.any(1) & ~trajectories.touched[:, :2].any(1)), 0),
    )
    others = [
        _otherwise(simulator, rng, trajectories, obstacle, _ASIDE) for obstacle in simulator.task.obstacles
    ]
    spared = np.stack([~other.touched.any(1) for other in others], 1)
    shown = joined([pick(other.sims, slice(None), None, slice(1)) for other in others], 1)
    asked = Asked(shown, trajectories.actions, spared.argmax(1), np.zeros(len(spared)))
    return pick(pick(asked, slice(-1)), spared[:-1].sum(1) == 1)


def balanced(answer: np.ndarray, group: np.ndarray, options: int) -> np.ndarray:
    """Indices [sets options]: each set is from one group and has every answer once. Earlier ones first."""
    sets = [
        found
        for name in np.unique(group)
        for found in zip(
            *(np.flatnonzero((group == name) & (answer == i)) for i in range(options)), strict=False
        )
    ]
    return np.array(sorted(sets, key=max), int).reshape(-1, options)


def _ask(
    probe: ModelProbe, asker: Asker, rng: np.random.Generator, count: int, options: int, unseen: bool
) -> Any:
    """Scores [n options of a choice, or 1] and answers [n]; None if the scene yields too few."""
    asked = asker(probe.simulator, rng)
    for _ in range(_ROUNDS):
        if balanced(asked.answer, asked.group, options).size >= count:
            break
        asked = joined([asked, asker(probe.simulator, rng)])
    chosen = balanced(asked.answer, asked.group, options)[: -(-count // options)].ravel()
    if len(chosen) < min(_FEWEST, count):
        return None
    shown, actions, answer, _ = pick(asked, chosen)
    start = shown.qpos.shape[2] if unseen else 1
    chances = [
        probe.contact_chances(pick(shown, slice(None), i), actions) for i in range(shown.qpos.shape[1])
    ]
    return np.stack([chance[:, start:].max(1) for chance in chances], 1), answer


def best_threshold(scores: np.ndarray, answers: np.ndarray) -> float:
    """The score above which to say yes."""
    levels = np.unique(scores)
    return float(max(levels, key=lambda level: ((scores > level) == answers).sum()))


def _result(right: np.ndarray, options: int) -> dict[str, Any]:
    return {"questions": len(right), "accuracy": metrics.wilson(right), "chance": 1 / options}


def _none(reason: str = "random actions give too few scenes of each answer") -> dict[str, Any]:
    return {"questions": 0, "not_applicable": reason}


def _yes_or_no(
    probe: ModelProbe, asker: Asker, rng: np.random.Generator, count: int, unseen: bool = True
) -> Any:
    """As in Physion, a readout is fitted on other scenes. Ours is one threshold."""
    readout, test = (_ask(probe, asker, rng, count, 2, unseen) for _ in range(2))
    if not (readout and test):
        return _none()
    return _result((test[0][:, 0] > best_threshold(readout[0][:, 0], readout[1])) == test[1], 2)


def contact(probe: ModelProbe, rng: np.random.Generator, count: int) -> dict[str, Any]:
    if not probe.simulator.spec.collision_kinds:
        return _none("the scene has no contact sensor")
    result = _yes_or_no(probe, lambda simulator, rng: _ahead(simulator, rng, 4, 10), rng, count)
    return result | {"human_ceiling": None}


def questions(probe: ModelProbe, rng: np.random.Generator, count: int) -> dict[str, Any]:
    options = len(probe.simulator.task.obstacles)
    if not probe.simulator.spec.collision_kinds:
        kinds = "descriptive", "predictive", "explanatory", "counterfactual"
        return dict.fromkeys(kinds, _none("the scene has no contact sensor"))
    explanatory = _none("it needs two obstacles that can be moved")
    if options > 1:
        found = _ask(probe, _why, rng, count, options, True)
        explanatory = _result(found[0].argmin(1) == found[1], options) if found else _none()
    return {
        "descriptive": _yes_or_no(probe, _happened, rng, count, unseen=False),
        "predictive": _yes_or_no(probe, lambda simulator, rng: _ahead(simulator, rng, 8, 5), rng, count),
        "explanatory": explanatory,
        "counterfactual": _yes_or_no(probe, _what_if, rng, count)
        if options
        else _none("no obstacle can be moved"),
    }
