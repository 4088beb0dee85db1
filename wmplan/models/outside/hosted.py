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

    def load(self, given: Any) -> tuple[int, list[str]]:
        """`given` is a `module:object` or the object.

        Returns the model's context, or 0 without one, and which it has of `encode`, `propose` and "goal".
        """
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
        self._has = [name for name in ("encode", "propose") if callable(getattr(model, name, None))]
        return int(context or 0), self._has + ["goal"] * _takes_goal(model.predict)

    def predict(
        self, obs: np.ndarray, actions: np.ndarray, plans: np.ndarray, keys: list[str], goal: Any = None
    ) -> Any:
        """The results named in `keys`, and None for any other."""
        result = _with_goal(self._model.predict, goal)(obs, actions, plans)
        if not isinstance(result, Mapping):
            raise Refused(
                f"must return a dict from `predict`, with keys such as 'obs', not a {type(result).__name__}"
            )
        given = {str(key): value for key, value in result.items() if value is not None}
        if goal is not None and "distance" not in given:
            given.update(self._squared_distance(given, goal[:, None]))
        return {key: _numbers(value, repr(key)) if key in keys else None for key, value in given.items()}

    def _squared_distance(self, result: dict[str, Any], goal: np.ndarray) -> dict[str, np.ndarray]:
        """It is worked out here, since latents are too large to send to another process for each plan."""
        key = "latent" if "latent" in result and "encode" in self._has else "obs"
        if key not in result:
            return {}
        forecast = _numbers(result[key], repr(key))
        target = self.encode(goal) if key == "latent" else goal
        if forecast.ndim != target.ndim + 1 or forecast.shape[3:] != target.shape[2:]:
            raise Refused(
                f"returned {key!r} with the shape {list(forecast.shape)}, and the goal's is "
                f"{list(target.shape[2:])}. It must be [b, n, h] and then the goal's"
            )
        offsets = np.subtract(forecast, target[:, None], dtype=np.float32).reshape(*forecast.shape[:3], -1)
        return {"distance": np.einsum("bnhz,bnhz->bnh", offsets, offsets)}

    def encode(self, obs: np.ndarray) -> np.ndarray:
        latents = _numbers(self._model.encode(obs), "the result of `encode`")
        if latents.shape[:2] != obs.shape[:2]:
            raise Refused(
                f"returned the shape {list(latents.shape)} from `encode`, given obs {list(obs.shape)}. "
                "It must be [b, t, z...]"
            )
        return latents

    def propose(self, obs: np.ndarray, actions: np.ndarray, count: int, horizon: int, goal: Any) -> Any:
        plans = _with_goal(self._model.propose, goal)(obs, actions, count, horizon)
        return _numbers(plans, "the result of `propose`")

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


def _takes_goal(function: Any) -> bool:
    return any(parameter.name == "goal" for parameter in _parameters(function))


def _with_goal(function: Any, goal: np.ndarray | None) -> Any:
    """It gets a copy, which it may alter."""
    is_given = goal is not None and _takes_goal(function)
    return functools.partial(function, goal=np.array(goal)) if is_given else function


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
