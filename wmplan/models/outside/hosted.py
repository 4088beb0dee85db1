"""Makes and calls the user's model and reward function, in whichever interpreter they run.

With `model.python` a child process loads this file, so it may import only NumPy and the standard library,
and has to work from Python 3.8.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

REWARD_FORMS = "reward(obs, action, next_obs), reward(next_obs, action) or reward(next_obs)"


class Refused(Exception):
    """A breach of the contract. Its message completes a sentence whose subject is the model or function."""


class Hosted:
    def search(self, folder: str) -> None:
        sys.path.append(folder)

    def load(self, given: Any) -> int:
        """`given` is a `module:object` or the object. Returns the model's context, or 0 without one."""
        model = _imported(given)
        is_function = inspect.isroutine(model) or isinstance(model, functools.partial)
        if inspect.isclass(model) or (is_function and not hasattr(model, "predict")):
            if needed := _required(model):
                raise Refused(
                    f"needs the arguments {', '.join(needed)}. Name an instance with a `predict` method, or "
                    "a class or function that makes one without arguments"
                )
            model = model()
        if not callable(getattr(model, "predict", None)):
            raise Refused(f"is a {type(model).__name__} with no method predict(obs, actions, plans)")
        self._model = model
        context = getattr(model, "context", None)
        if context is not None and not (isinstance(context, (int, np.integer)) and context >= 1):
            raise Refused(f"has context = {context!r:.40}. It must be a number of rows from 1 up, or None")
        return int(context or 0)

    def predict(self, obs: np.ndarray, actions: np.ndarray, plans: np.ndarray, keys: list[str]) -> Any:
        """The results named in `keys`, and None for any other."""
        result = self._model.predict(obs, actions, plans)
        if not isinstance(result, Mapping):
            raise Refused(
                f"must return a dict with the key 'obs' from `predict`, not a {type(result).__name__}"
            )
        given = {str(key): value for key, value in result.items() if value is not None}
        return {key: _numbers(value, repr(key)) if key in keys else None for key, value in given.items()}

    def load_reward(self, given: Any) -> None:
        function = _imported(given)
        names = _reward_arguments(function) if callable(function) and not inspect.isclass(function) else []
        if not 1 <= len(names) <= 3 or any(name.startswith("act") for name in names[::2]):
            raise Refused(f"must be a function of the form {REWARD_FORMS}")
        if len(names) == 2 and names[1].startswith("next"):
            raise Refused(f"would be given the action as `{names[1]}`. Write {REWARD_FORMS}")
        self._reward = function
        self._arity = len(names)

    def reward(self, obs: np.ndarray, action: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
        arguments = (obs, action, next_obs) if self._arity == 3 else (next_obs, action)[: self._arity]
        return _numbers(self._reward(*arguments), "its result")


def _imported(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    module, _, path = given.partition(":")
    try:
        found = importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise Refused(
            f"cannot be imported: {error}. Write module:object, with the module in the current folder or on "
            "PYTHONPATH"
        ) from None
    try:
        return functools.reduce(getattr, path.split("."), found)
    except AttributeError as error:
        raise Refused(f"cannot be imported: {error}") from None


def _parameters(function: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # a compiled function may have no signature
        return [inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)]


def _required(function: Any) -> list[str]:
    named = (p for p in _parameters(function) if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    return [p.name for p in named if p.default is p.empty]


def _reward_arguments(function: Any) -> list[str]:
    """A function of `*args`, or with no signature, is given all three."""
    names = _required(function)
    parameters = _parameters(function)
    if any(p.kind == p.VAR_POSITIONAL for p in parameters) or "next_obs" in [p.name for p in parameters][2:3]:
        return [*names, *["obs", "action", "next_obs"][len(names) :]]
    return names


def _numbers(value: Any, what: str) -> np.ndarray:
    if hasattr(value, "detach"):  # a PyTorch tensor, which may have a gradient or be on a GPU
        value = value.detach().cpu().float().numpy()
    try:
        array = np.asarray(value)
        if array.dtype.kind in "biufV":  # V is bfloat16
            with np.errstate(over="ignore"):
                return array if array.dtype == np.uint8 else array.astype(np.float32, copy=False)
    except (TypeError, ValueError):
        pass
    raise Refused(f"must give an array of real numbers as {what}, not {value!r:.60}")
