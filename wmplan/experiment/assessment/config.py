"""The config of an assessment: experiments/assess.toml, fitted to the env, under the user's overrides."""

import math
import re
from contextlib import closing
from itertools import accumulate
from typing import Any

import numpy as np
from msgspec.structs import replace

from wmplan.config.loading import load_config, with_overrides
from wmplan.config.overrides import Overrides, named, nested
from wmplan.config.schema import Config
from wmplan.core.errors import InputError
from wmplan.core.objects import name_of
from wmplan.core.spec import Spec
from wmplan.core.tables import RawTable, leaves, merge, subtable
from wmplan.envs.config import EnvConfig
from wmplan.envs.environment import Environment
from wmplan.envs.goals.criteria import OWN_CRITERIA
from wmplan.envs.goals.envs import task_environment, underlying
from wmplan.envs.gym.spaces import MAX_OBS_SIZE
from wmplan.envs.gym.vector import GymVectorEnv
from wmplan.envs.own_images import SMALLEST_SIDE, OwnImages
from wmplan.envs.pixels import GymPixels
from wmplan.envs.registry import env_id, find_env
from wmplan.envs.task import Task
from wmplan.envs.user_code import calling_env
from wmplan.experiment import assembly
from wmplan.models.outside.interface import Interface

_OF_TRAINING = r"(train|models|data|actor|log)\.|preset$|eval\.(every|validation_episodes)$"
_SHORTEST, _LONGEST = 20, 120  # horizons, in agent steps
_IMAGE_HORIZON = 15
_LONG_EPISODE = 400
_STEADY_HORIZON = 30  # in a long episode
_BUDGET, _IMAGE_BUDGET = 10_000, 1_200
_FEWEST_PLANS = 48
# The first step's reward holds the whole distance, which a plan must not escape by ending on a collision.
_FOR_GOALS: RawTable = {"objective": {"collision_ends": False}, "eval": {"episodes": 100}}
_ARGUMENTS = {"model.kind": "MODEL", "model.outside": "MODEL", "env.id": "--env"}


def assessment_config(
    model: Any, env: Any, seed: int | None, overrides: Overrides
) -> tuple[Config, Environment]:
    given = nested(overrides)
    keys = dict(leaves(given))
    for key in keys:
        if key == "eval.validation_episodes" and "objective.cost_budget" in keys:  # they fit its multiplier
            continue
        if key in _ARGUMENTS:
            raise InputError(f"`assess` takes {key} from {_ARGUMENTS[key]}. Leave the key out.")
        if re.match(_OF_TRAINING, key):
            raise InputError(f"{key} has no effect here, since `assess` trains nothing. Leave it out.")
    kind = model if isinstance(model, str) else name_of(model)
    given = merge(given, {"model": {"kind": kind, "outside": True}, "env": {"id": env_id(named(env))}})
    if _reaches_goals(given):
        given = merge({"goals": {"enabled": True}}, given)
    config = load_config("assess", given, seed)
    chose_images = {"image_size", "camera"} & given["env"].keys() or not given["env"].get("pixels", True)
    if config.env.id and not chose_images and _keeps_images(config.env):
        given = merge({"env": {"pixels": True, "image_size": 0}}, given)
        config = load_config("assess", given, seed)
    environment = task_environment(config.env, config.goals, on_host=True)
    config = with_overrides(config, merge(_fitted(config, environment.spec, given), given))
    config = assembly.resolve(replace(config, seed=config.seed if seed is None else seed))
    assembly.check_model_settings(config)
    return config, environment


def _reaches_goals(given: RawTable) -> bool:
    """Where the user describes a goal test, or the env has one and the user names no reward."""
    has_own_test = given["env"]["id"] in OWN_CRITERIA and "reward" not in subtable(given, "objective")
    return has_own_test or "goals" in given


def _keeps_images(config: EnvConfig) -> bool:
    """Whether the model gets the env's own images at their own size."""
    if isinstance(make := find_env(config), Task):
        return False
    env = make(**config.kwargs)
    with calling_env("close"), closing(env):
        space: Any = getattr(env, "observation_space", None)
    images = OwnImages(space)
    if images.is_plain:
        return min(space.shape[:2]) >= SMALLEST_SIDE
    # Unless the user asks for pixels, no entry is dropped, and a grid that is small enough stays a state.
    return images.size > 0 if config.pixels else images.size > MAX_OBS_SIZE and not images.left_out


def _fitted(config: Config, spec: Spec, given: RawTable) -> RawTable:
    """The defaults that depend on the env. They ignore the model, so that all models meet one planner."""
    steps = math.ceil(spec.max_steps / config.env.action_repeat)
    # A short episode has a goal, and a detour may take half of it. A long one needs only to be kept going.
    horizon = min(max(steps // 2, _SHORTEST), _LONGEST, steps) if steps < _LONG_EPISODE else _STEADY_HORIZON
    if config.goals.enabled:
        horizon = min(math.ceil(config.goals.along / config.env.action_repeat), _LONGEST)
    if spec.image:
        horizon = min(horizon, _IMAGE_HORIZON)
    if "horizon" in given.get("agent", {}):
        horizon = config.agent.horizon
    budget = max(_IMAGE_BUDGET if spec.image else _BUDGET, _FEWEST_PLANS * horizon)
    discount = round(1 - 1 / max(horizon, _SHORTEST), 4)
    if "discount" in given.get("objective", {}):
        discount = config.objective.discount
    # Twice the discounted sum of typical rewards, so that ending on a collision never escapes negative ones.
    weight = 2 / max(1 - discount, 1 / max(horizon, _SHORTEST) / 2)
    fitted: RawTable = {
        "agent": {"horizon": horizon, "budget": budget * config.objective.particles},
        "objective": {"discount": discount, "collision_weight": round(weight, 1)},
    }
    return merge(fitted, _FOR_GOALS) if config.goals.enabled else fitted


def observation_layout(environment: Environment) -> Interface:
    """An array keeps the env's shape. A dict is flat, in the order of `gymnasium.spaces.flatten`."""
    spec = environment.spec
    if spec.tiled and (layout := _own_image_layout(environment)):
        return layout
    if spec.image or not environment.flatten_order:
        return Interface(spec.image or (spec.obs_size,))
    ends = dict(zip(spec.fields, accumulate(field.size for field in spec.fields), strict=True))
    order = [i for field in environment.flatten_order for i in range(ends[field] - field.size, ends[field])]
    with closing(underlying(environment.make_envs())) as envs:
        shape = envs.envs[0].observation_space.shape if isinstance(envs, GymVectorEnv) else None
    if not shape or math.prod(shape) != spec.obs_size:
        shape = (spec.obs_size,)
    return Interface(shape, () if order == sorted(order) else tuple(order))


def _own_image_layout(environment: Environment) -> Interface | None:
    """None if env.image_size has resized the images."""
    with closing(underlying(environment.make_envs())) as envs:
        if not (isinstance(envs, GymPixels) and envs.own and envs.is_strip):
            return None
        order = envs.own.own_order()
        return Interface(envs.own.own_shape, () if (np.diff(order) > 0).all() else tuple(order.tolist()))
