"""PHYRE-style puzzles: one action, held, must reach the goal and touch nothing. The model ranks them."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float

from wmplan import metrics
from wmplan.envs.mujoco.scenes import SceneSimulator, joined, pick
from wmplan.envs.task import Sim, Template
from wmplan.evaluation.reasoning.probe import ModelProbe

_ACTIONS = 512  # to choose from; a puzzle that none of them solves is dropped
_ENV_STEPS = 20  # for which an action is held
_SHUFFLES = 200
_ROUNDS = 8


def first_solved(
    values: Float[np.ndarray, "*n actions"], solves: Bool[np.ndarray, "*n actions"]
) -> np.ndarray:
    """The attempt, from 1, when actions are tried best first. Ties keep the actions' random order."""
    tried = np.take_along_axis(solves, np.argsort(-values, -1, kind="stable"), -1)
    return np.where(tried.any(-1), tried.argmax(-1) + 1, np.inf)


def _solutions(simulator: SceneSimulator, start: Sim, plans: np.ndarray) -> Bool[np.ndarray, " actions"]:
    trajectories = simulator.play(jax.tree.map(lambda x: np.repeat(x[None], len(plans), 0), start), plans)
    return (trajectories.reached & ((trajectories.touched | trajectories.diverged).cumsum(1) == 0)).any(1)


def _solvable(
    simulator: SceneSimulator, template: Template, rng: np.random.Generator, plans: np.ndarray, count: int
) -> list[Any]:
    starts = simulator.starts(rng, _ROUNDS * count, template.start)
    found: list[Any] = []
    for start in (pick(starts, i) for i in range(_ROUNDS * count)):
        if len(found) < count and (solves := _solutions(simulator, start, plans)).any():
            found.append(pick((start, solves), None))
    return found


def _score(
    probe: ModelProbe, templates: list[Template], rng: np.random.Generator, count: int
) -> dict[str, Any]:
    simulator = probe.simulator
    actions = rng.uniform(-1, 1, (_ACTIONS, 1, simulator.spec.actions.size)).astype(np.float32)
    plans = actions.repeat(max(_ENV_STEPS // simulator.repeat, 1), 1)
    found = [
        p for each in templates for p in _solvable(simulator, each, rng, plans, -(-count // len(templates)))
    ]
    if not found:
        return {"puzzles": 0, "not_applicable": "this task has no such puzzle"}
    starts, solves = joined(found)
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


def puzzles(probe: ModelProbe, rng: np.random.Generator, count: int) -> dict[str, Any]:
    """The model is trained on no puzzle. "Within" has its training's layouts, and "across" others."""
    templates = probe.simulator.task.puzzles()
    return {
        split: _score(probe, [each for each in templates if each.familiar == familiar], rng, count)
        for split, familiar in (("within", True), ("across", False))
    }
