"""How the default agent adapts to what it measures of an env. It never reads the env's name."""

from contextlib import closing
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from wmplan.config.loading import from_table
from wmplan.core.tables import RawTable, merge, subtable
from wmplan.envs.environment import Environment
from wmplan.envs.registry import make_environment
from wmplan.experiment import collision_defaults
from wmplan.experiment.collision_defaults import Defaults, Timescale
from wmplan.runs.folder import RunFolder

PRESET = "default"
_TRIAL_STEPS = 400
_SLOW_CHANGE = 0.5  # under this, an action is held for two steps
_PLANNED_EPISODE = 60  # decisions; a long plan covers at least a third of such an episode
_SHORT_PLANS: RawTable = {
    "actor": {"hidden": 192},
    "agent": {"horizon": 3, "budget": 600},
    "objective": {"actor_value": 1.0},
    "train": {"exploration": 0.25, "average_over": 20},
}


class Measured(NamedTuple):
    max_steps: int
    discrete: bool
    collisions: bool  # whether the env reports them
    change: float  # of the median channel over a step of random actions, as a share of its spread


def choose(experiment: RawTable, given: RawTable, folder: RunFolder | None = None) -> Defaults:
    """Settings in the `experiment`, and the user's in `given`, win over those that are chosen."""
    if merge(experiment, given).get("preset") != PRESET:
        return collision_defaults.choose(experiment, given, folder)
    config = from_table(merge(experiment, given))
    if config.data.source or config.env.pixels:
        return Defaults(merge(_SHORT_PLANS, experiment))
    environment = make_environment(config.env, on_host=True, probed=False)
    measured = measure(environment)
    if config.env.collision_key or config.env.cost_key:
        measured = measured._replace(collisions=True)
    has_repeat = "action_repeat" in subtable(merge(experiment, given), "env")
    table = merge(settings_for(measured, config.env.action_repeat if has_repeat else None), experiment)
    return Defaults(table, _TRIAL_STEPS, _notice(measured, merge(table, given)))


def measure(environment: Environment) -> Measured:
    """With seeds of its own, so that every seed of a run gets the same settings."""
    spec = environment.spec
    rng = np.random.default_rng(0)
    steps = []
    changes = []
    with closing(environment.make_envs()) as envs:
        last = envs.reset(0, 0)
        for trial in range(_TRIAL_STEPS):
            action = jnp.asarray(rng.uniform(-1, 1, (1, spec.actions.size)), jnp.float32)
            [step] = envs.step([0], np.asarray(spec.actions.canonical(action)))
            steps.append(step)
            changes.append(step.obs - last.obs)
            last = envs.reset(0, 1 + trial) if step.done else step
    spread = np.nanstd([step.obs for step in steps], 0)
    change = np.nanstd(changes, 0)
    shares = change[spread > 0] / spread[spread > 0]
    return Measured(
        spec.max_steps,
        spec.actions.discrete,
        collisions=any(np.isfinite(step.cost) for step in steps),
        change=float(np.median(shares)) if len(shares) else 1.0,
    )


def settings_for(measured: Measured, repeat: int | None = None) -> RawTable:
    """`repeat` is the user's action repeat, if they set one."""
    coarse = repeat or Timescale().repeat(measured.max_steps, measured.discrete)
    if measured.collisions and measured.max_steps <= _PLANNED_EPISODE * coarse:
        return _long_plans(coarse)
    is_slow = measured.change < _SLOW_CHANGE and not measured.discrete
    return merge(_SHORT_PLANS, _for_short_plans(measured, repeat or (2 if is_slow else 1)))


def _for_short_plans(measured: Measured, repeat: int) -> RawTable:
    """The critic values what lies past a short plan. The discount follows TD-MPC2's rule."""
    discount = float(np.clip(1 - 5 * repeat / measured.max_steps, 0.95, 0.99))
    return {
        "env": {"action_repeat": repeat, "num_envs": 1},
        "objective": {"discount": round(discount, 3)},
        "train": {
            "env_steps": 50_000,
            "round_steps": 500,
            "updates_per_step": float(min(repeat, 2)),
            "elite_replay": 0.25,
            "checkpoint_every": 10_000,
        },
        "eval": {"episodes": 20, "every": 10_000, "validation_episodes": 2},
    }


def _long_plans(repeat: int) -> RawTable:
    """A plan covers much of the episode, so it takes the place of the critic. A small model keeps it fast."""
    return {
        "env": {"action_repeat": repeat, "num_envs": 8},
        "models": {"latent": {"latent": 32, "hidden": 64, "memory": 8, "regions": 32}},
        "actor": {"hidden": 64},
        "agent": {"horizon": 20, "budget": 10_000},
        "planners": {"search": {"iterations": 4, "proposals": 4}},
        "objective": {"actor_value": 0.0, "collision_ends": True, "collision_weight": 60.0, "step_cost": 0.4},
        "train": {
            "env_steps": min(33_000 * repeat, 100_000),
            "random_steps": 1_000 * repeat,
            "round_steps": 600 * repeat,
            "checkpoint_every": 6_000 * repeat,
            "reckless": 0.4,
            "reckless_risk": 0.2,
            "planner_budget": 2_400,
            "updates_per_step": 0.5,
            "exploration": 0.3,
            "average_over": 100,
        },
        "eval": {"episodes": 100, "every": 12_000 * repeat, "validation_episodes": 8},
    }


def _notice(measured: Measured, table: RawTable) -> str:
    config = from_table(table)
    return (
        f"The env has episodes of up to {measured.max_steps} steps, "
        f"{'reports' if measured.collisions else 'reports no'} collisions, and changes by "
        f"{measured.change:.0%} of its spread in a step. So env.action_repeat={config.env.action_repeat}, "
        f"agent.horizon={config.agent.horizon} and objective.discount={config.objective.discount}. "
        "config.toml has every setting."
    )
