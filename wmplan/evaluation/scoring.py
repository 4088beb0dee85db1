"""Scores a model on a list of axes. `run` and `evaluate` both come through here."""

import json
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from wmplan import registry
from wmplan.config.schema import Config
from wmplan.core.errors import InputError, RunError
from wmplan.core.objects import import_object
from wmplan.evaluation.axis import Axis
from wmplan.evaluation.context import Context
from wmplan.evaluation.forecaster import NO_DECODER
from wmplan.evaluation.thresholds import qualify, thresholds
from wmplan.report.axes import PRESENTED, USUAL, Scores, present
from wmplan.runs.summary import RunInfo

_RESERVED = {*registry.BUILT_IN["axis"], *RunInfo.__annotations__, "qualification", PRESENTED}
_OF_OBSERVATIONS = {"reasoning", "shift", "roles", "video"}


def make_axis(config: Config, name: str) -> Axis:
    """`name` is that of a built-in axis, or the `module:object` of a class or an instance."""
    axis = import_object(name) if ":" in name else None
    if axis is None or callable(axis):
        axis = registry.make_axis(name, config.axes.get(name, {}))
    elif config.axes.get(name):
        raise InputError(f"The axis {name!r} is an instance, so axes.{name} cannot change its settings.")
    registry.require("axis", name, axis, Axis)
    own = getattr(axis, "name", None)
    if name not in registry.BUILT_IN["axis"] and not (
        isinstance(own, str) and own.isidentifier() and own not in _RESERVED
    ):
        raise InputError(f"The axis {name!r} needs a `name` that is one word and is not taken, not {own!r}.")
    return cast(Axis, axis)


def own_axes(config: Config) -> list[str]:
    """Those on which a run is scored."""
    return [*USUAL, *["goals"] * config.goals.enabled, *config.eval.axes]


class Evaluation:
    """The axes to score and the thresholds to check. Making it refuses whatever is wrong with either."""

    def __init__(self, config: Config, names: Sequence[str], for_thresholds: bool = False) -> None:
        """With `for_thresholds`, every axis that a threshold names is scored as well."""
        made = {
            name: make_axis(config, name) for name in [*registry.BUILT_IN["axis"], *config.eval.axes, *names]
        }
        known = {axis.name: axis for axis in made.values()}
        if len(known) < len(made):
            raise InputError(
                f"Two of these axes have the same name: {', '.join(filter(lambda n: ':' in n, made))}"
            )
        self._thresholds = thresholds(config.qualify, known)
        self.axes = {made[name].name: made[name] for name in names}
        if for_thresholds:
            self.axes |= {threshold.axis.name: threshold.axis for threshold in self._thresholds}
        if config.goals.enabled:
            self._refuse(_OF_OBSERVATIONS, "does not apply to goal reaching")
        else:
            self._refuse({"goals"}, "scores goal reaching. Use: wmplan run goals --env ID")
        for axis in self.axes.values():
            axis.check()

    def _refuse(self, names: set[str], reason: str) -> None:
        for name in sorted(names & self.axes.keys()):
            raise InputError(f"The axis {name!r} {reason}.")

    def score(self, context: Context) -> Scores:
        """A key for each axis, and "qualification" if there are thresholds."""
        if not context.forecaster.decodes:
            self._refuse(_OF_OBSERVATIONS, f"needs forecasts of observations, and {NO_DECODER}")
        scores: Scores = {}
        for name, axis in self.axes.items():
            scores[name] = axis.score(context)
            if name not in registry.BUILT_IN["axis"]:
                # A report runs none of the user's code, so the axis's part of it is stored with the result.
                scores.setdefault(PRESENTED, {})[name] = present(axis, scores[name])
                scores[name] = _as_json(name, scores[name])
        if self._thresholds:
            scores["qualification"] = qualify(self._thresholds, scores)
        return scores


def _as_json(name: str, result: Any) -> Any:
    def plain(value: Any) -> Any:
        if not hasattr(value, "__array__"):
            raise TypeError(f"it holds a {type(value).__name__}")
        return np.asarray(value).tolist()

    try:
        return json.loads(json.dumps(result, default=plain, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise RunError(f"The result of the axis {name!r} cannot be stored as JSON: {error}.") from None
