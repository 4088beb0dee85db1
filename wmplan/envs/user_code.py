"""Reports an exception in an env's own code with that code's frames, and none of the harness's."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import gymnasium

from wmplan.core.errors import InputError, RunError
from wmplan.envs.remote import suites

# These modules only pass calls on to the env.
_CALLERS = (
    *("wmplan", "jax", "jaxlib", "contextlib", "importlib", "pkgutil", "gymnasium.core"),
    *("gymnasium.wrappers", "gymnasium.utils.passive_env_checker", "gymnasium.envs.registration"),
)
_SIMULATORS = "gymnasium", "dm_control", "mujoco"
_BREAKS_ON_OUR_MUJOCO = "gymnasium_robotics.utils.mujoco_utils"
RESUME_HINT = "Once the env is fixed, run the same command again. Training resumes from its last checkpoint."


@contextmanager
def calling_env(where: str, contract: str = "") -> Iterator[None]:
    """Turns an exception in the env into a RunError. `where` completes "The env raised an error in".

    An exception with no frame of the env's comes from calling it or from unpacking its result, so it is
    refused with `contract`, which says what the env must do.
    """
    try:
        yield
    except (InputError, RunError):
        raise
    except Exception as error:
        if _frames(_origin(error)):
            raise _raised(where, error) from _as_cause(error)
        if not contract:
            raise
        raise InputError(f"The env cannot be used in {where} ({_headline(error)}). {contract}") from None


@contextmanager
def making_env(name: str) -> Iterator[None]:
    """A wrong id or argument, or a missing package, is refused. A fault in the user's code is shown."""
    try:
        yield
    except (InputError, RunError):
        raise
    except Exception as error:
        if isinstance(error, AssertionError) and _raised_in(error, _BREAKS_ON_OUR_MUJOCO):
            raise InputError(
                f"Cannot make the env {name!r}: this part of Gymnasium-Robotics needs MuJoCo 3. Run `wmplan "
                f"install robotics`, and add --set env.python={suites.python_of('robotics')}"
            ) from None
        in_users_code = _frames(_origin(error), hidden=_CALLERS + _SIMULATORS)
        if in_users_code and not isinstance(error, gymnasium.error.Error | ImportError):
            raise _raised(f"the making of {name!r}", error) from _as_cause(error)
        raise InputError(f"Cannot make the env {name!r}: {error}") from None


def _raised_in(error: BaseException, module: str) -> bool:
    *_, (last_frame, _) = traceback.walk_tb(error.__traceback__)
    return last_frame.f_globals.get("__name__") == module


def _raised(where: str, error: BaseException) -> RunError:
    error = _origin(error)
    return RunError(
        f"The env raised an error in {where}: {_headline(error)}\n{_traceback(error)}{RESUME_HINT}"
    )


def _as_cause(error: Exception) -> Exception | None:
    """`contextmanager` discards a RuntimeError whose cause is the StopIteration that it was given."""
    return None if isinstance(error, StopIteration) else error


def _origin(error: BaseException) -> BaseException:
    """`gymnasium.make` raises a constructor's TypeError anew, without the constructor's frames."""
    cause = error.__cause__
    return cause if cause and not _frames(error) else error


def _frames(error: BaseException, hidden: tuple[str, ...] = _CALLERS) -> list[traceback.FrameSummary]:
    prefixes = tuple(f"{module}." for module in hidden)
    modules = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__))
    frames = zip(modules, traceback.extract_tb(error.__traceback__), strict=False)
    return [frame for module, frame in frames if not f"{module}.".startswith(prefixes)]


def _traceback(error: BaseException) -> str:
    """Python's own layout, with the exception that led to this one."""
    earlier = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    parts = [
        "Traceback (most recent call last):\n"
        + "".join([*traceback.StackSummary.from_list(frames).format(), *traceback.format_exception_only(one)])
        for one in (earlier, error)
        if one and (frames := _frames(one))
    ]
    return "That led to:\n".join(parts)


def _headline(error: BaseException) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}" if first_line else type(error).__name__
