"""Refuses settings that would have no effect on a run."""

from collections.abc import Container

from wmplan import registry
from wmplan.config.schema import Config
from wmplan.core.errors import InputError
from wmplan.core.protocols import WorldModel
from wmplan.experiment.learning import check_interleaved


def check_ignored_options(config: Config, model: WorldModel, inherited: Container[str]) -> list[str]:
    """Refuses an option that the user set and the run ignores. A stored run is never checked.

    `inherited` holds the keys that shipped files set. Those are not refused, and a notice is returned.
    """
    kind = config.model.kind
    notices = check_interleaved(config, inherited)
    given, defaults = config.models.get(kind, {}), registry.options("model", kind, {})
    for option, applies_to in getattr(model, "ignored_options", dict)().items():
        if option not in given or given[option] == defaults.get(option):
            continue
        key = f"models.{kind}.{option}"
        problem = f"{key}={str(given[option]).lower()} has no effect here: it applies only to {applies_to}."
        if key not in inherited:
            raise InputError(f"{problem} Leave it out, or set it to {str(defaults.get(option)).lower()}.")
        notices.append(problem)
    return notices
