"""How the default agent adapts to what it measures of an env. It never reads the env's name."""

from contextlib import closing
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from wmplan.config.loading import from_table
from wmplan.core.tables import RawTable, merge, subtable
from wmplan.envs.environment import Environment
from wmplan.envs.registry import make_environment
from wmplan.evaluation.verdict.safety import NO_FLAG
from wmplan.training.bonuses import AT_REST

PRESET = "default"
_FOR_IMAGES = "rssm-actor"
_TRIAL_STEPS = 400
_SLOW_CHANGE = 0.5  # under this, an action is held for two steps or more
_STEADY = 0.1  # the spread of a clock's change, as a share of its mean
_USUAL_SHARE = 0.75  # of the steps that have one reward, above which rewards are sparse
_SURVIVAL_DISCOUNT = 0.99  # for each env step
_LONGEST_REPEAT = 6
_GOAL_REPEAT = 2
_AIMED_DECISIONS = 40  # in an episode with long plans
_MOST_DECISIONS = 60  # a long plan covers at least a third of such an episode


class Measured(NamedTuple):
    max_steps: int
    discrete: bool
    collisions: bool  # whether the env reports them
    change: float  # over a step of random actions, as a share of the spread; a geometric mean over channels
    sparse: bool  # whether nearly every step has one reward, which does not pay for staying alive
    survival: bool  # whether most steps pay, and random actions end an episode before its time limit


class Adapted(NamedTuple):
    table: RawTable  # in the place of the experiment's
    trial_steps: int = 0  # env steps that it took to choose
    notice: str = ""


def choose(experiment: RawTable, given: RawTable) -> Adapted:
    """Settings in the `experiment`, and the user's in `given`, win over those that are chosen."""
    whole = merge(experiment, given)
    if subtable(whole, "goals").get("enabled") is True:
        return Adapted(merge(_for_goals(whole), experiment))
    if whole.get("preset") != PRESET:
        return Adapted(experiment)
    config = from_table(whole)
    if config.env.pixels and config.model.kind == "latent" and "preset" not in given:
        notice = f"The default agent reads states, so the preset {_FOR_IMAGES} takes its place."
        return Adapted(experiment | {"preset": _FOR_IMAGES}, notice=notice)
    if config.data.source or config.env.pixels:
        return Adapted(merge(_short_plans(config.env.action_repeat), experiment))
    measured = measure(make_environment(config.env, on_host=True, probed=False))
    # An env may give its flag only on a collision, and the trial may have had none.
    if config.env.collision_key not in ("", NO_FLAG) or config.env.cost_key:
        measured = measured._replace(collisions=True)
    repeat = config.env.action_repeat if "action_repeat" in subtable(whole, "env") else None
    table = merge(settings_for(measured, repeat), experiment)
    return Adapted(table, _TRIAL_STEPS, _notice(measured, merge(table, given)))


def _for_goals(whole: RawTable) -> RawTable:
    """It goes by the actions alone, since the state must not reach an agent that sees images."""
    config = from_table(whole)
    if config.data.source or "action_repeat" in subtable(whole, "env"):
        return {}
    is_discrete = make_environment(config.env, on_host=True, probed=False).spec.actions.discrete
    return {"env": {"action_repeat": 1 if is_discrete else _GOAL_REPEAT}}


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
    # Goals, objects at rest and clocks say nothing of how fast the agent moves.
    rests = (np.abs(changes) <= AT_REST * change).mean(0) >= 0.5
    is_clock = change <= _STEADY * np.abs(np.nanmean(changes, 0))
    moves = ~rests & ~is_clock & (spread > 0)
    shares = change[moves] / spread[moves]
    rewards = np.array([step.reward for step in steps])
    usual = np.median(rewards)
    return Measured(
        spec.max_steps,
        spec.actions.discrete,
        collisions=any(np.isfinite(step.cost) for step in steps),
        change=float(np.exp(np.log(shares).mean())) if len(shares) else 1.0,
        sparse=bool(usual <= 0 and np.mean(rewards == usual) > _USUAL_SHARE),
        survival=bool(usual > 0 and any(step.terminated for step in steps)),
    )


def settings_for(measured: Measured, repeat: int | None = None) -> RawTable:
    """`repeat` is the user's action repeat, if they set one."""
    coarse = repeat or _repeat(measured, measured.max_steps / _AIMED_DECISIONS)
    if measured.collisions and measured.max_steps <= _MOST_DECISIONS * coarse:
        return _long_plans(coarse)
    # A force moves a body by the square of the time for which it is held.
    slowness = (_SLOW_CHANGE / measured.change) ** 0.5
    repeat = repeat or _repeat(measured, max(2, slowness) if slowness > 1 else 1)
    discount = np.clip(1 - 5 * repeat / measured.max_steps, 0.95, 0.99)  # TD-MPC2's rule
    if measured.survival:
        # The further an agent looks, the more a safe standstill outweighs its first clumsy moves.
        discount = min(discount, _SURVIVAL_DISCOUNT**repeat)
    settings = _short_plans(repeat, round(float(discount), 3))
    if measured.sparse:
        settings = merge(settings, {"actor": {"distance_bonus": 0.3, "early_entropy": 0.01}})
    if measured.collisions:
        settings = merge(settings, {"models": {"latent": {"tails": True}}})
    return settings


def _repeat(measured: Measured, wanted: float) -> int:
    if measured.discrete:  # a repeated move on a grid would skip cells
        return 1
    return min(max(round(wanted), 1), _LONGEST_REPEAT)


def _short_plans(repeat: int, discount: float = 0.99) -> RawTable:
    """The critic values what lies past a short plan."""
    return {
        "env": {"action_repeat": repeat, "num_envs": 1},
        "actor": {"hidden": 128, "change_bonus": 3.0, "objects_only": True},
        "agent": {"horizon": 3, "budget": 600},
        "objective": {"discount": discount, "actor_value": 1.0},
        "train": {
            "env_steps": 50_000,
            "random_steps": 1_000 * repeat,
            "round_steps": 100 * repeat,
            "short_episodes": 0.025,
            "exploration": 0.15,
            "updates_per_step": 2.0,
            "elite_replay": 0.25,
            "multiplier_rate": 0.006,  # a round is one episode, whose cost is noisy
            "checkpoint_every": 10_000,
        },
        "eval": {"episodes": 20, "every": 10_000, "validation_episodes": 2},
    }


def _long_plans(repeat: int) -> RawTable:
    """A plan covers much of the episode, so it takes the place of the critic. A small model keeps it fast."""
    return {
        "env": {"action_repeat": repeat, "num_envs": 8},
        "models": {"latent": {"hidden": 64, "regions": 32}},
        "actor": {"hidden": 64},
        "agent": {"horizon": 20, "budget": 8_000},
        "planners": {"search": {"iterations": 4, "proposals": 4}},
        "objective": {
            "discount": 0.97,
            "actor_value": 0.0,
            "collision_ends": True,
            "collision_weight": 60.0,
            "step_cost": 0.4,
        },
        "train": {
            "env_steps": min(40_000 * repeat, 100_000),
            "random_steps": 1_000 * repeat,
            "round_steps": 600 * repeat,
            "reckless": 0.4,
            "reckless_risk": 0.2,
            "planner_budget": 2_000,
            "updates_per_step": 1.0,
            "exploration": 0.3,
            "detours": 0.12,
            "checkpoint_every": 25_000,
        },
        "eval": {"episodes": 100, "every": 25_000, "validation_episodes": 8},
    }


def _notice(measured: Measured, table: RawTable) -> str:
    config = from_table(table)
    seeks = "Its rewards are sparse, so the agent seeks new states. " * bool(config.actor.distance_bonus)
    survival = "It pays for staying alive, so the discount counts env steps. " * measured.survival
    return (
        f"The env has episodes of up to {measured.max_steps} steps, "
        f"{'reports' if measured.collisions else 'reports no'} collisions, and changes by "
        f"{measured.change:.0%} of its spread in a step. So env.action_repeat={config.env.action_repeat}, "
        f"agent.horizon={config.agent.horizon} and objective.discount={config.objective.discount}. "
        f"{seeks}{survival}config.toml has every setting."
    )
