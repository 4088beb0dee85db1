"""The config of an assessment: experiments/assess.toml, fitted to the env, under the user's overrides."""

import math
import re
from contextlib import closing
from itertools import accumulate
from typing import Any

from msgspec.structs import replace

from wmplan.config.loading import load_config, with_overrides
from wmplan.config.overrides import Overrides, named, nested
from wmplan.config.schema import Config
from wmplan.core.errors import InputError
from wmplan.core.objects import name_of
from wmplan.core.spec import Spec
from wmplan.core.tables import RawTable, leaves, merge
from wmplan.envs.environment import Environment
from wmplan.envs.gym.vector import GymVectorEnv
from wmplan.envs.registry import BACKENDS, make_environment
from wmplan.experiment import assembly
from wmplan.models.outside.interface import Interface

_OF_TRAINING = r"(train|models|data|actor|log)\.|preset$|eval\.(every|validation_episodes)$"
_ARGUMENTS = {"model.kind": "MODEL", "model.outside": "MODEL", "env.id": "--env"}


def assessment_config(
    model: Any, env: Any, seed: int | None, overrides: Overrides
) -> tuple[Config, Environment]:
    given = nested(overrides)
    for key, _ in leaves(given):
        if key in _ARGUMENTS:
            raise InputError(f"`assess` takes {key} from {_ARGUMENTS[key]}. Leave the key out.")
        if re.match(_OF_TRAINING, key):
            raise InputError(f"{key} has no effect here, since `assess` trains nothing. Leave it out.")
    kind = model if isinstance(model, str) else name_of(model)
    given = merge(given, {"model": {"kind": kind, "outside": True}, "env": {"id": _env_id(named(env))}})
    config = load_config("assess", given, seed)
    environment = make_environment(config.env)
    config = with_overrides(config, merge(_fitted(config, environment.spec, given), given))
    config = assembly.resolve(replace(config, seed=config.seed if seed is None else seed))
    assembly.check_outside(config)
    return config, environment


def _env_id(name: str) -> str:
    """An id with a version, such as Pendulum-v1, can only be Gymnasium's."""
    is_gym = re.search(r"-v\d+$", name) and name.partition(":")[0] not in BACKENDS
    return f"gym:{name}" if is_gym else name


def _fitted(config: Config, spec: Spec, given: RawTable) -> RawTable:
    """The defaults that depend on the env."""
    return {}


def observation_layout(environment: Environment) -> Interface:
    """An array keeps the env's shape. A dict is flat, in the order of `gymnasium.spaces.flatten`."""
    spec = environment.spec
    if spec.image or not environment.flatten_order:
        return Interface(spec.image or (spec.obs_size,))
    ends = dict(zip(spec.fields, accumulate(field.size for field in spec.fields), strict=True))
    order = [i for field in environment.flatten_order for i in range(ends[field] - field.size, ends[field])]
    with closing(environment.make_envs()) as envs:
        shape = envs.envs[0].observation_space.shape if isinstance(envs, GymVectorEnv) else None
    is_array = shape and math.prod(shape) == spec.obs_size
    return Interface(
        shape if shape and is_array else (spec.obs_size,), () if order == sorted(order) else tuple(order)
    )
