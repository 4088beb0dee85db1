"""What `--model` names."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wmplan import registry
from wmplan.core.errors import InputError, unknown
from wmplan.core.objects import import_object, name_of
from wmplan.data.logs.options import split_names
from wmplan.models.outside.user_code import UserCode
from wmplan.monitoring.forecasts import Predicts
from wmplan.monitoring.models import chronos, trained
from wmplan.monitoring.models.outside import InOwnUnits

DEFAULT = "default"
MAX_CONTEXT = 2048  # for a model that names no context
_SOME_HISTORY, _MAX_MODELS = 16, 8


class Untrained(NamedTuple):
    model: Predicts
    stride: int  # rows between two calls
    needed: int  # rows of history without which its forecasts are poor


def _is_world_model(name: str) -> bool:
    try:
        return all(hasattr(import_object(name), part) for part in ("imagine", "loss"))
    except Exception:  # `UserCode` imports it again, and reports the failure with the user's own frames
        return False


class Choice:
    """Loading it checks it, so that a wrong name is refused before any log is read."""

    def __init__(self, name: str) -> None:
        self.name, self._code = name, None
        kind, _, weights = name.partition("=")
        self._weights = (weights or chronos.DEFAULT) if kind == "chronos" else ""
        if self._weights:
            chronos.pipeline(self._weights)
        elif ":" not in name and name not in (built_in := (DEFAULT, "chronos", *registry.BUILT_IN["model"])):
            raise InputError(f"{unknown('model', name, built_in)} Your own is named as module:object.")
        elif ":" in name and not _is_world_model(name):
            self._code = UserCode(name)

    @property
    def takes_own_units(self) -> bool:
        return self._code is not None

    def make(self, mean: np.ndarray, std: np.ndarray, channels: int, train_rows: int) -> Untrained:
        """Any model but the default. `mean` and `std` are those of the channels and then the commands."""
        context = min(train_rows, MAX_CONTEXT)
        if self._weights:
            return Untrained(chronos.Chronos(self._weights, context), chronos.STRIDE, context // 8)
        if self._code:
            model = InOwnUnits(self._code, self._code.context or context, mean, std)
            return Untrained(model, 1, self._code.context or _SOME_HISTORY)
        return Untrained(trained.Trained(self.name, channels, len(mean) - channels), 1, trained.CONTEXT)


def choices(given: Any) -> list[Choice]:
    """`given` is a name, names with commas between them, an object, or a list of names and objects."""
    several: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    names = [name for x in several for name in (split_names(x) if isinstance(x, str) else [name_of(x)])]
    if not 1 <= len(set(names)) == len(names) <= _MAX_MODELS:
        raise InputError(f"--model takes 1 to {_MAX_MODELS} different models.")
    return [Choice(name) for name in names]
