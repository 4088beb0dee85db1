"""PHYRE-style puzzles: one constant action must reach the goal without a collision.

The model ranks the candidate actions, which are then tried in that order.
"""

import jax
import numpy as np
from jaxtyping import Bool, Float

from wmplan import metrics
from wmplan.core.trees import tree_concat, tree_index
from wmplan.envs.mujoco.scenes import SceneSimulator
from wmplan.envs.task import Sim, Template
from wmplan.evaluation.reasoning.probe import ModelProbe
from wmplan.evaluation.reasoning.results import NoPuzzles, PuzzleScores

_ACTIONS = 512  # candidates; a puzzle that none of them solves is dropped
_ENV_STEPS = 20  # for which an action is repeated
_SHUFFLES = 200
_ROUNDS = 8  # starts that are tried for each puzzle wanted


def first_solved(
    values: Float[np.ndarray, "*n actions"], solves: Bool[np.ndarray, "*n actions"]
) -> np.ndarray:
    """The first successful attempt, from 1, with actions tried best first. Ties keep their random order."""
    tried = np.take_along_axis(solves, np.argsort(-values, -1, kind="stable"), -1)
    return np.where(tried.any(-1), tried.argmax(-1) + 1, np.inf)


def _solutions(simulator: SceneSimulator, start: Sim, plans: np.ndarray) -> Bool[np.ndarray, " actions"]:
    trajectories = simulator.play(jax.tree.map(lambda x: np.repeat(x[None], len(plans), 0), start), plans)
    return (trajectories.reached & ((trajectories.collided | trajectories.diverged).cumsum(1) == 0)).any(1)


def _solvable(
    simulator: SceneSimulator, template: Template, rng: np.random.Generator, plans: np.ndarray, count: int
) -> list[tuple[Sim, np.ndarray]]:
    """Up to `count` starts that some plan solves, each with the plans that do, as batches of one."""
    starts = simulator.starts(rng, _ROUNDS * count, template.start)
    found: list[tuple[Sim, np.ndarray]] = []
    for start in (tree_index(starts, i) for i in range(_ROUNDS * count)):
        if len(found) < count and (solves := _solutions(simulator, start, plans)).any():
            found.append(tree_index((start, solves), None))
    return found


def _score(
    probe: ModelProbe, templates: list[Template], rng: np.random.Generator, count: int
) -> PuzzleScores | NoPuzzles:
    if "reward" in probe.lacks:
        return {"puzzles": 0, "not_applicable": "the model has no reward to rank actions by"}
    simulator = probe.simulator
    actions = rng.uniform(-1, 1, (_ACTIONS, 1, simulator.spec.actions.size)).astype(np.float32)
    plans = actions.repeat(max(_ENV_STEPS // simulator.repeat, 1), 1)
    found = [
        puzzle
        for each in templates
        for puzzle in _solvable(simulator, each, rng, plans, -(-count // len(templates)))
    ]
    if not found:
        return {"puzzles": 0, "not_applicable": "this task has no such puzzle"}
    starts, solves = tree_concat(found)
    ranked = [metrics.auccess([k]) for k in first_solved(probe.values(starts, plans), solves)]
    shuffled = [
        metrics.auccess(first_solved(rng.random((_SHUFFLES, _ACTIONS)), np.tile(row, (_SHUFFLES, 1))))
        for row in solves
    ]
    return {
        "puzzles": len(found),
        "templates": len(templates),
        "auccess": metrics.mean_interval(ranked),
        "random": metrics.mean_interval(shuffled),
        "above_random": metrics.mean_interval(np.subtract(ranked, shuffled)),
    }


def puzzles(probe: ModelProbe, rng: np.random.Generator, count: int) -> dict[str, PuzzleScores | NoPuzzles]:
    """The model is trained on no puzzle. "within" has the layouts of training, and "across" others."""
    templates = probe.simulator.task.puzzles()
    return {
        split: _score(probe, [each for each in templates if each.familiar == familiar], rng, count)
        for split, familiar in (("within", True), ("across", False))
    }
