"""Checks what a Gymnasium env's `reset` and `step` return.

Every real call is checked, because a trial step would add to the steps that the env counts.
"""

import reprlib
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from wmplan.core.errors import InputError
from wmplan.core.spec import Field, Spec

RESET_CONTRACT = "Define reset(self, *, seed=None, options=None), and return two values: observation, info."
STEP_CONTRACT = (
    "Define step(self, action), and return five values: observation, reward, terminated, truncated, info."
)


class StepResult(NamedTuple):
    obs: Float[np.ndarray, " o"]
    reward: float
    terminated: bool
    truncated: bool
    info: Mapping[str, Any]
    cost: float = np.nan  # of a step with six values


def read_reset(spec: Spec, result: Any) -> Float[np.ndarray, " o"]:
    obs, _ = _unpack("reset", result, 2, RESET_CONTRACT)
    return _observation(spec, obs, "reset")


def read_step(spec: Spec, result: Any) -> StepResult:
    """Also takes Safety-Gymnasium's six values, which have a cost after the reward."""
    if isinstance(result, tuple | list) and len(result) == 6:
        if (
            (cost := _number(result[2])) is None
            or not np.isfinite(cost)
            or np.asarray(result[2]).dtype == bool
        ):
            raise _refusal("step", result[2], "the cost, the third of six values", STEP_CONTRACT)
        return read_step(spec, (*result[:2], *result[3:]))._replace(cost=cost)
    obs, reward, terminated, truncated, info = _unpack("step", result, 5, STEP_CONTRACT)
    if (number := _number(reward)) is None:
        raise _refusal("step", reward, "the reward", "Return one number.")
    flags = _flag(terminated, "terminated"), _flag(truncated, "truncated")
    return StepResult(_observation(spec, obs, "step"), number, *flags, info)


def _unpack(method: str, result: Any, count: int, contract: str) -> tuple[Any, ...]:
    if not isinstance(result, tuple | list):
        raise _refusal(method, result, "its whole result", contract)
    if len(result) != count:
        raise InputError(f"The env's {method} returned {len(result)} value(s). {contract}")
    if not isinstance(result[-1], Mapping):
        raise _refusal(method, result[-1], "info", f"Info is a dict, which may be empty. {contract}")
    return tuple(result)


def _observation(spec: Spec, obs: Any, method: str) -> Float[np.ndarray, " o"]:
    for field in spec.fields:
        if not _fits(field, obs):
            raise _refusal(method, obs, "the observation", f"{field.name} must {_expected(field)}.")
    return spec.flatten(obs)


def _fits(field: Field, obs: Any) -> bool:
    try:
        values = field.read(obs)
    except InputError:
        raise
    except (TypeError, ValueError, RuntimeError):  # PyTorch raises the last for a tensor with a gradient
        return False
    return _is_numeric(values)


def _expected(field: Field) -> str:
    if field.first_class is None:
        return f"hold {field.size} real number(s), as observation_space says"
    last = field.first_class + field.size - 1
    return f"be one integer from {field.first_class} to {last}, as observation_space says"


def _flag(value: Any, name: str) -> bool:
    number = 0 if value is None else _number(value)
    if number is None or number % 1:  # a fraction is likely to be the reward, in the wrong place
        raise _refusal("step", value, name, "Return one bool.")
    return bool(number)


def _number(value: Any) -> float | None:
    try:
        array = np.asarray(value)
        return float(array.item()) if array.size == 1 and _is_numeric(array) else None
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return None


def _is_numeric(array: np.ndarray) -> bool:
    """NumPy would otherwise read the text "1" as 1, and None as NaN."""
    if array.dtype == object:
        return all(isinstance(entry, Real | np.bool_) for entry in array.flat)
    return array.dtype.kind not in "USc"


def _refusal(method: str, value: Any, what: str, fix: str) -> InputError:
    shape = getattr(value, "shape", ())
    shown = f"an array of the shape {tuple(shape)}" if shape else reprlib.repr(value)
    return InputError(f"The env's {method} returned {shown} as {what}. {fix}")
