"""Names of the built-in parts. Any `module:object` may stand in the place of one."""

import inspect
from collections.abc import Callable
from typing import Any

from wmplan import catalog
from wmplan.core.errors import InputError, unknown
from wmplan.experiment.settings import convert

BUILT_IN = {
    "task": {
        "pillars": "wmplan.envs.tasks.pillars:Pillars",
        "merge": "wmplan.envs.tasks.merge:Merge",
        "reach": "wmplan.envs.tasks.reach:Reach",
        "push": "wmplan.envs.tasks.push:Push",
        "ball": "wmplan.envs.tasks.ball:Ball",
    },
    "model": {
        "rssm": "wmplan.models.rssm:Rssm",
        "ensemble": "wmplan.models.ensemble:Ensemble",
        "jepa": "wmplan.models.jepa:Jepa",
    },
    "planner": {
        "shooting": "wmplan.planners.shooting:Shooting",
        "cem": "wmplan.planners.cem:Cem",
        "icem": "wmplan.planners.icem:Icem",
        "mppi": "wmplan.planners.mppi:Mppi",
        "gradient": "wmplan.planners.gradient:Gradient",
        "constrained": "wmplan.planners.constrained:Constrained",
        "policy": "wmplan.planners.policy:Policy",
        "guided": "wmplan.planners.guided:Guided",
    },
}


def find(what: str, name: str) -> Callable[..., Any]:
    if name not in BUILT_IN[what] and ":" not in name:
        raise InputError(f"{unknown(what, name, BUILT_IN[what])} Your own is named as module:object.")
    found = catalog.import_object(BUILT_IN[what].get(name, name))
    if not callable(found):
        raise InputError(f"The {what} {name!r} must be a class or a function that makes one.")
    return found


def options(what: str, name: str, given: dict[str, Any]) -> dict[str, Any]:
    """A model's or planner's options: its arguments after the first, validated, with defaults filled in."""
    factory, prefix = find(what, name), f"{what}s.{name}"
    parameters = dict(list(inspect.signature(factory, eval_str=True).parameters.items())[1:])
    hints = {key: p.annotation for key, p in parameters.items() if p.annotation is not p.empty}
    for key in given.keys() - parameters.keys():
        raise unknown("key", f"{prefix}.{key}", (f"{prefix}.{known}" for known in parameters))
    defaults = {key: p.default for key, p in parameters.items() if isinstance(p.default, int | float | str)}
    return defaults | {
        key: convert(value, hints.get(key, Any), f"{prefix}.{key}") for key, value in given.items()
    }


def require(what: str, name: str, instance: Any, protocol: type) -> None:
    missing = [item for item in dir(protocol) if not item.startswith("_") and not hasattr(instance, item)]
    if missing:
        raise InputError(f"The {what} {name!r} lacks {', '.join(missing)}. See docs/extending.md.")
