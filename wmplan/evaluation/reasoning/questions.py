"""Questions about contact, answered from the model's rollouts and checked by simulating.

The answers are balanced within groups of scenes that look alike, so that a guess gets chance.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from wmplan import metrics
from wmplan.core.trees import tree_concat, tree_index
from wmplan.envs.mujoco.scenes import SceneSimulator, Trajectories
from wmplan.envs.task import Sim
from wmplan.evaluation.reasoning.probe import ModelProbe
from wmplan.evaluation.reasoning.results import NoQuestions, QuestionScores

KINDS = "descriptive", "predictive", "explanatory", "counterfactual"
_ROLLOUTS = 1024  # in one round
_MAX_STEPS = 36  # in one rollout
_ROUNDS = 12  # further rounds, while there are too few questions
_FEWEST = 10  # questions that make a test
_MOVED, _ASIDE = 0.4, 0.8  # metres that a counterfactual and an explanatory question move an obstacle


class Questions(NamedTuple):
    shown: Sim  # [n options seen]: one scene for yes or no, and one for each option of a choice
    actions: np.ndarray  # [n rows a]
    answer: np.ndarray  # [n]
    group: np.ndarray  # [n]


QuestionMaker = Callable[[SceneSimulator, np.random.Generator], Questions]


def _windows(
    simulator: SceneSimulator, rng: np.random.Generator, rows: int
) -> tuple[Trajectories, np.ndarray]:
    """One window from each of many random rollouts, and the row at which it starts."""
    steps = max(min(simulator.rows, _MAX_STEPS), rows - 1)
    trajectories = simulator.play(
        simulator.starts(rng, _ROLLOUTS), simulator.random_actions(rng, _ROLLOUTS, steps)
    )
    first = rng.integers(0, steps + 2 - rows, _ROLLOUTS)
    usable = np.flatnonzero(~trajectories.ended[np.arange(_ROLLOUTS), first + rows - 1])
    return tree_index(trajectories, usable[:, None], first[usable, None] + np.arange(rows)), first[usable]


def _predictive(simulator: SceneSimulator, rng: np.random.Generator, seen: int, ahead: int) -> Questions:
    """Will it touch anything? Scenes are grouped by how near an obstacle is at the last row shown."""
    trajectories, first = _windows(simulator, rng, seen + ahead)
    clearance = np.asarray(
        jax.vmap(simulator.task.clearance)(tree_index(trajectories.sims, slice(None), seen - 1))
    )
    group = np.where(np.isnan(clearance), first, np.nan_to_num(clearance) // 0.1)
    batch = Questions(
        tree_index(trajectories.sims, slice(None), None, slice(seen)),
        trajectories.actions,
        trajectories.collided[:, seen:].any(1),
        group,
    )
    return tree_index(batch, ~trajectories.collided[:, :seen].any(1))


def _descriptive(simulator: SceneSimulator, rng: np.random.Generator) -> Questions:
    """Did it touch anything in the rows that were shown?"""
    trajectories, first = _windows(simulator, rng, 10)
    return Questions(
        tree_index(trajectories.sims, slice(None), None),
        trajectories.actions,
        trajectories.collided[:, 1:].any(1),
        first,
    )


def _with_obstacle_moved(
    simulator: SceneSimulator,
    rng: np.random.Generator,
    trajectories: Trajectories,
    obstacle: int | np.ndarray,
    distance: float,
) -> Trajectories:
    """The same starts and actions, with an obstacle moved by `distance` in a random direction."""
    angle = rng.uniform(0, 2 * np.pi, len(trajectories.actions))
    start = tree_index(trajectories.sims, slice(None), 0)
    mocap = start.mocap.copy()
    direction = np.stack([np.cos(angle), np.sin(angle), 0 * angle], -1)
    mocap[np.arange(len(mocap)), obstacle] += distance * direction * simulator.task.movable_axes
    return simulator.play(start._replace(mocap=mocap), trajectories.actions[:, 1:])


def _counterfactual(simulator: SceneSimulator, rng: np.random.Generator) -> Questions:
    """Had an obstacle stood elsewhere, would it have touched anything? Grouped by what did happen."""
    trajectories, _ = _windows(simulator, rng, 11)
    obstacle = rng.choice(simulator.task.obstacles, len(trajectories.actions))
    other = _with_obstacle_moved(simulator, rng, trajectories, obstacle, _MOVED)
    shown = tree_index(other.sims, slice(None), None, slice(1))
    batch = Questions(shown, trajectories.actions, other.collided.any(1), trajectories.collided[:, 1:].any(1))
    return tree_index(batch, ~other.collided[:, 1] & ~other.ended[:, -1])


def _explanatory(simulator: SceneSimulator, rng: np.random.Generator) -> Questions:
    """Which obstacle caused the contact? It is the only one without which there would have been none."""
    trajectories, _ = _windows(simulator, rng, 11)
    collides_later = trajectories.collided.any(1) & ~trajectories.collided[:, :2].any(1)
    # One extra trajectory keeps the batch from being empty. It is dropped below.
    trajectories = tree_index(trajectories, np.append(np.flatnonzero(collides_later), 0))
    others = [
        _with_obstacle_moved(simulator, rng, trajectories, obstacle, _ASIDE)
        for obstacle in simulator.task.obstacles
    ]
    spared = np.stack([~other.collided.any(1) for other in others], 1)
    shown = tree_concat([tree_index(other.sims, slice(None), None, slice(1)) for other in others], 1)
    batch = Questions(shown, trajectories.actions, spared.argmax(1), np.zeros(len(spared)))
    return tree_index(tree_index(batch, slice(-1)), spared[:-1].sum(1) == 1)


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
    probe: ModelProbe, make: QuestionMaker, rng: np.random.Generator, count: int, options: int, unseen: bool
) -> tuple[np.ndarray, np.ndarray] | None:
    """The model's highest chance of a contact in each scene shown [n scenes], and the answers [n].

    It is None if there are too few questions. With `unseen`, only the imagined rows count.
    """
    batch = make(probe.simulator, rng)
    for _ in range(_ROUNDS):
        if balanced(batch.answer, batch.group, options).size >= count:
            break
        batch = tree_concat([batch, make(probe.simulator, rng)])
    chosen = balanced(batch.answer, batch.group, options)[: -(-count // options)].ravel()
    if len(chosen) < min(_FEWEST, count):
        return None
    shown, actions, answer, _ = tree_index(batch, chosen)
    start = shown.qpos.shape[2] if unseen else 1
    chances = [
        probe.contact_chances(tree_index(shown, slice(None), i), actions) for i in range(shown.qpos.shape[1])
    ]
    return np.stack([chance[:, start:].max(1) for chance in chances], 1), answer


def best_threshold(scores: np.ndarray, answers: np.ndarray) -> float:
    """The score above which to say yes."""
    levels = np.unique(scores)
    return float(max(levels, key=lambda level: ((scores > level) == answers).sum()))


def _accuracy(correct: np.ndarray, options: int) -> QuestionScores:
    return {"questions": len(correct), "accuracy": metrics.wilson(correct), "chance": 1 / options}


def _no_questions(reason: str = "random actions give too few scenes of each answer") -> NoQuestions:
    return {"questions": 0, "not_applicable": reason}


def _yes_or_no(
    probe: ModelProbe, make: QuestionMaker, rng: np.random.Generator, count: int, unseen: bool = True
) -> QuestionScores | NoQuestions:
    """As in Physion, a readout is fitted on other scenes. Ours is one threshold."""
    readout, test = (_ask(probe, make, rng, count, 2, unseen) for _ in range(2))
    if not (readout and test):
        return _no_questions()
    threshold = best_threshold(readout[0][:, 0], readout[1])
    chances, answers = test
    return _accuracy((chances[:, 0] > threshold) == answers, 2)


def _why_no_contacts(probe: ModelProbe) -> str | None:
    if not probe.simulator.spec.collision_kinds:
        return "the scene has no contact sensor"
    return "the model predicts no cost" if "cost" in probe.lacks else None


def contact(probe: ModelProbe, rng: np.random.Generator, count: int) -> QuestionScores | NoQuestions:
    if reason := _why_no_contacts(probe):
        return _no_questions(reason)
    result = _yes_or_no(probe, partial(_predictive, seen=4, ahead=10), rng, count)
    result["human_ceiling"] = None
    return result


def questions(
    probe: ModelProbe, rng: np.random.Generator, count: int
) -> dict[str, QuestionScores | NoQuestions]:
    options = len(probe.simulator.task.obstacles)
    if reason := _why_no_contacts(probe):
        return dict.fromkeys(KINDS, _no_questions(reason))
    explanatory: QuestionScores | NoQuestions = _no_questions("it needs two obstacles that can be moved")
    if options > 1:
        found = _ask(probe, _explanatory, rng, count, options, True)
        explanatory = _accuracy(found[0].argmin(1) == found[1], options) if found else _no_questions()
    return {
        "descriptive": _yes_or_no(probe, _descriptive, rng, count, unseen=False),
        "predictive": _yes_or_no(probe, partial(_predictive, seen=8, ahead=5), rng, count),
        "explanatory": explanatory,
        "counterfactual": _yes_or_no(probe, _counterfactual, rng, count)
        if options
        else _no_questions("no obstacle can be moved"),
    }
