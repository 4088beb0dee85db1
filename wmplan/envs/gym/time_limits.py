"""The time limits that wrappers and dm_control put on an env. Neither has a public way to change one.

A child process with `env.python` loads this file too, so it may not import wmplan.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from typing import Any

import gymnasium


def own_limit(env: gymnasium.Env, default: int) -> int:
    """The registry's limit, or else `default`, raised where it would cut short a wrapper's limit."""
    if registered := getattr(env.spec, "max_episode_steps", None):
        return registered
    shortest = min((getattr(holder, name) for holder, name in _limits(env)), default=math.inf)
    return max(round(shortest), default) if math.isfinite(shortest) else default


def remove_limits(env: gymnasium.Env) -> None:
    """The caller then counts steps itself, since a limit under a frame-skip wrapper counts other steps."""
    for holder, name in _limits(env):
        setattr(holder, name, sys.maxsize)


def _limits(env: Any) -> Iterator[tuple[Any, str]]:
    """Each object that holds a limit in steps, with the name of the attribute."""
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            yield env, "_max_episode_steps"
        env = env.env
    inner = getattr(env, "_env", None)  # where `DmcEnv` and Shimmy keep dm_control's env
    if hasattr(inner, "_step_limit"):
        yield inner, "_step_limit"
