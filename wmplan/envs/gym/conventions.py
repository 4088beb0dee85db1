"""When success counts in a Gymnasium env, by the custom of its kind."""

import re

import gymnasium

from wmplan.core.spec import SuccessAt

_GOAL_KEYS = {"achieved_goal", "desired_goal"}
_MAZE = re.compile(r"(Point|Ant)Maze")


def usual_success_at(name: str, env: gymnasium.Env) -> SuccessAt:
    """A goal env, such as Fetch, has to end at its goal. A maze is solved on arrival."""
    if _MAZE.search(name) or _MAZE.search(type(env.unwrapped).__name__):
        return "any"
    return "last" if _observes_goals(env) else "any"


def _observes_goals(env: gymnasium.Env) -> bool:
    """Looks under the wrappers too, since one may have flattened the observation."""
    space = getattr(env, "observation_space", None)
    if isinstance(space, gymnasium.spaces.Dict) and space.keys() >= _GOAL_KEYS:
        return True
    return isinstance(env, gymnasium.Wrapper) and _observes_goals(env.env)
