"""Names of the built-in parts. Any `module:object` may stand in the place of one."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, get_type_hints

import msgspec

from wmplan.core.errors import InputError, unknown
from wmplan.core.objects import import_object
from wmplan.core.tables import RawTable, convert

BUILT_IN = {
    "task": {
        "pillars": "wmplan.envs.tasks.pillars:Pillars",
        "slalom": "wmplan.envs.tasks.slalom:Slalom",
        "merge": "wmplan.envs.tasks.merge:Merge",
        "reach": "wmplan.envs.tasks.reach:Reach",
        "push": "wmplan.envs.tasks.push:Push",
        "ball": "wmplan.envs.tasks.ball:Ball",
    },
    "model": {
        "latent": "wmplan.models.latent.model:Latent",
        "goals": "wmplan.models.goals.model:Goals",
        "rssm": "wmplan.models.rssm.model:Rssm",
        "dreamerv3": "wmplan.models.dreamerv3.model:DreamerV3",
        "ensemble": "wmplan.models.baselines.ensemble:Ensemble",
        "jepa": "wmplan.models.baselines.jepa:Jepa",
        "tdmpc": "wmplan.models.tdmpc:Tdmpc",
        "hybrid": "wmplan.models.hybrid:Hybrid",
        "diffusion": "wmplan.models.baselines.diffusion:Diffusion",
        "objects": "wmplan.models.baselines.objects.model:Objects",
    },
    "planner": {
        "shooting": "wmplan.planners.shooting:Shooting",
        "cem": "wmplan.planners.cem:Cem",
        "icem": "wmplan.planners.icem:Icem",
        "mppi": "wmplan.planners.mppi:Mppi",
        "evolution": "wmplan.planners.evolution:Evolution",
        "gradient": "wmplan.planners.gradient:Gradient",
        "constrained": "wmplan.planners.constrained:Constrained",
        "policy": "wmplan.planners.policy:Policy",
        "guided": "wmplan.planners.guided:Guided",
        "search": "wmplan.planners.search:Search",
    },
    # Reports show the axes in this order.
    "axis": {
        "utility": "wmplan.evaluation.utility.axis:Utility",
        "controls": "wmplan.evaluation.controls.axis:Controls",
        "goals": "wmplan.evaluation.goals.axis:Goals",
        "decisions": "wmplan.evaluation.decisions.axis:Decisions",
        "fidelity": "wmplan.evaluation.fidelity.axis:Fidelity",
        "plausibility": "wmplan.evaluation.plausibility.axis:Plausibility",
        "reasoning": "wmplan.evaluation.reasoning.axis:Reasoning",
        "shift": "wmplan.evaluation.shift.axis:Shift",
        "roles": "wmplan.evaluation.roles.axis:Roles",
        "video": "wmplan.evaluation.video.axis:Video",
    },
    # For each file of results that a command writes, the function that makes its section of a report.
    "section": {
        "evaluation.json": "wmplan.report.sections:evaluation_section",
        "compare.json": "wmplan.evaluation.comparison.report:section",
        "video.json": "wmplan.evaluation.video.tables:section",
        "surprise.json": "wmplan.evaluation.plausibility.videos.report:section",
        "study.json": "wmplan.launch.study.report:section",
        "monitor.json": "wmplan.monitoring.report:section",
    },
}


def find(what: str, name: str) -> Callable[..., Any]:
    if name not in BUILT_IN[what] and ":" not in name:
        raise InputError(f"{unknown(what, name, BUILT_IN[what])} Your own is named as module:object.")
    found = import_object(BUILT_IN[what].get(name, name))
    if not callable(found):
        raise InputError(f"The {what} {name!r} must be a class or a function that makes one.")
    return found


def options(what: str, name: str, given: RawTable) -> RawTable:
    """A model's or planner's options: its arguments after the first, validated, with defaults filled in."""
    factory = find(what, name)
    prefix = f"{what}s.{name}"
    parameters = dict(list(inspect.signature(factory, eval_str=True).parameters.items())[1:])
    hints = {key: p.annotation for key, p in parameters.items() if p.annotation is not p.empty}
    for key in given.keys() - parameters.keys():
        raise unknown("key", f"{prefix}.{key}", (f"{prefix}.{known}" for known in parameters))
    defaults = {key: p.default for key, p in parameters.items() if isinstance(p.default, int | float | str)}
    return defaults | {
        key: convert(value, hints.get(key, Any), f"{prefix}.{key}") for key, value in given.items()
    }


def make_axis(name: str, given: RawTable) -> Any:
    """An axis's settings are the fields of its dataclass. They are validated against their annotations."""
    kind = find("axis", name)
    prefix = name if name in BUILT_IN["axis"] else f"axes.{name}"
    known = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    for key in given.keys() - known:
        raise unknown("key", f"{prefix}.{key}", (f"{prefix}.{field}" for field in known), list_choices=False)
    hints = get_type_hints(kind, include_extras=True) if given else {}
    return kind(**{key: convert(value, hints[key], f"{prefix}.{key}") for key, value in given.items()})


def axis_settings(name: str, given: RawTable) -> RawTable:
    """A built-in axis's settings, with the defaults filled in."""
    return msgspec.to_builtins(make_axis(name, given))


def require(what: str, name: str, instance: Any, protocol: type) -> None:
    missing = [item for item in dir(protocol) if not item.startswith("_") and not hasattr(instance, item)]
    if missing:
        raise InputError(f"The {what} {name!r} lacks {', '.join(missing)}. See docs/extending.md.")
