"""Makes and steps envs in a child process.

The child loads this file alone, so it may not import wmplan, and has to work from Python 3.8.
"""

from __future__ import annotations

import copy
import functools
import importlib
import os
import runpy
import sys
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

_METAWORLD_STEPS = 200  # the episode length in TD-MPC2's protocol; the suite's own limit is 500
_SWM_STEPS = 150  # for those of stable-worldmodel's envs that have no time limit
_SWM_ENDS_ON_SUCCESS = ("TwoRoom", "PushT", "Piecewise", "SimplePointMaze", "MountainCar", "Acrobot")


class Refused(Exception):
    """A fault of the request and not of the env's code, so it is shown without a traceback."""


class HostedEnvs:
    def __init__(self) -> None:
        self._envs: dict[int, Any] = {}

    def search(self, folder: str) -> None:
        sys.path.append(folder)

    def make(self, number: int, name: str, kwargs: dict[str, Any], unlimited: bool) -> dict[str, Any]:
        """Returns the env's spaces, time limit (0 without one) and render modes."""
        prefix, _, rest = name.partition(":")
        time_limits = _helpers("time_limits")
        env = _MAKERS[prefix](rest, **kwargs) if prefix in _MAKERS else _users_env(prefix, rest, kwargs)
        self._envs[number], limit = env, time_limits["own_limit"](env, 0)
        is_registered = bool(getattr(env.spec, "max_episode_steps", None))
        render_modes = (env.metadata or {}).get("render_modes", ())
        if unlimited:
            time_limits["remove_limits"](env)
        return {
            "observation": _described(env.observation_space),
            "action": _described(env.action_space),
            "limit": _METAWORLD_STEPS if prefix == "metaworld" else limit,
            "is_registered": is_registered or prefix in ("metaworld", "swm"),
            "render_modes": [] if prefix in ("metaworld", "safety") else list(render_modes),
        }

    def reset(self, number: int, seed: int | None, options: Any) -> Any:
        return _sendable(self._envs[number].reset(seed=seed, **({"options": options} if options else {})))

    def hold(self, numbers: list[int], actions: list[Any], repeats: list[int]) -> list[list[Any]]:
        """For each env and step, the result and MuJoCo's counts of warnings, if it has any."""
        return [list(_held(self._envs[n], actions[i], repeats[i])) for i, n in enumerate(numbers)]

    def redraw_noise(self, number: int, seed: int) -> None:
        _helpers("noise")["redraw_noise"](self._envs[number], seed)

    def set_goal(self, number: int, state: np.ndarray) -> None:
        """As stable-worldmodel's own evaluation does."""
        self._envs[number].unwrapped._set_goal_state(np.array(state, np.float64))

    def render(self, number: int) -> Any:
        if sys.platform == "linux":  # Gymnasium would first try GLFW, which needs a display
            os.environ.setdefault("MUJOCO_GL", "egl")
        env = self._envs[number].unwrapped
        env.render_mode = "rgb_array"
        return _sendable(env.render())

    def close(self, number: int) -> None:
        self._envs.pop(number).close()


@functools.lru_cache(maxsize=None)  # noqa: UP033
def _helpers(name: str) -> dict[str, Any]:
    """What a file of envs/gym defines."""
    return runpy.run_path(str(Path(__file__).parents[1] / "gym" / f"{name}.py"))


def _held(env: Any, action: Any, repeats: int) -> Iterator[tuple[Any, Any]]:
    """Stops after any step that may have ended the episode. The parent checks the results and decides."""
    for _ in range(repeats):
        result = _sendable(env.step(copy.copy(action)))
        counts = _warning_counts(env)
        yield result, counts
        is_whole = isinstance(result, list) and len(result) in (5, 6)
        if counts or not (is_whole and result[-3] is False and result[-2] is False):
            return


def _registered(package: str, name: str, /, **kwargs: Any) -> Any:
    """`package` has Gymnasium's `make`."""
    import gymnasium

    try:
        return importlib.import_module(package).make(name, **{"disable_env_checker": True, **kwargs})
    except gymnasium.error.Error as error:
        raise Refused(str(error)) from None


def _users_env(module: str, name: str, kwargs: dict[str, Any]) -> Any:
    import gymnasium

    found: Any = functools.reduce(getattr, name.split("."), importlib.import_module(module))
    env = copy.deepcopy(found) if isinstance(found, gymnasium.Env) else found(**kwargs)
    if not isinstance(env, gymnasium.Env):
        raise Refused("It must make a gymnasium.Env.")
    return env


def _metaworld(task: str) -> Any:
    """The task with its goal in the observation, and a new layout in each episode."""
    import gymnasium
    from metaworld.env_dict import ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE as CLASSES

    tasks = {name[: -len("-v3-goal-observable")]: made for name, made in CLASSES.items()}
    if task not in tasks:
        raise Refused(f"Meta-World's tasks are: {', '.join(sorted(tasks))}")

    class Seeded(gymnasium.Wrapper):
        def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
            """Meta-World ignores this seed, and draws the layout from NumPy's global generator."""
            if seed is not None:
                np.random.seed(seed % 2**32)
            return self.env.reset()

    env = tasks[task](seed=0)
    env._freeze_rand_vec = False
    env.max_path_length = sys.maxsize
    return gymnasium.wrappers.TimeLimit(Seeded(env), _METAWORLD_STEPS)


def _swm(name: str, variation: Any = (), variation_values: Any = None, **kwargs: Any) -> Any:
    """Each reset also draws the properties in `variation` anew, and sets the `variation_values`."""
    import gymnasium

    warnings.filterwarnings("ignore", "ale-py not found|.*Casting input x to numpy array")
    importlib.import_module("stable_worldmodel")  # it registers the envs
    env = _registered("gymnasium", f"swm/{name}", **kwargs)
    usual = getattr(sys.modules[type(env.unwrapped).__module__], "DEFAULT_VARIATIONS", ())
    drawn = [variation] if isinstance(variation, str) else variation
    chosen: dict[str, Any] = {"variation": [*usual, *drawn]} if drawn else {}
    if variation_values:
        chosen["variation_values"] = dict(_variation_values(env.unwrapped.variation_space, variation_values))
    ends_on_success = name.startswith(_SWM_ENDS_ON_SUCCESS)

    class Varied(gymnasium.Wrapper):
        def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
            return self.env.reset(seed=seed, options={**chosen, **(options or {})})

        def step(self, action: Any) -> Any:
            *result, info = self.env.step(action)
            # Images are slow to send.
            info = {key: value for key, value in info.items() if getattr(value, "ndim", 0) < 2}
            return (*result, {**info, "success": bool(result[2])} if ends_on_success else info)

    has_limit = env.spec.max_episode_steps
    return Varied(env) if has_limit else gymnasium.wrappers.TimeLimit(Varied(env), _SWM_STEPS)


def _variation_values(space: Any, values: Mapping[str, Any], path: str = "") -> Iterator[tuple[str, Any]]:
    """By dotted name, in the type of each one's space."""
    for key, value in values.items():
        if key not in space.spaces:
            known = ", ".join(path + own for own in space.spaces)
            raise Refused(f"It cannot vary {path}{key}, only {known}.")
        if isinstance(value, Mapping):
            yield from _variation_values(space[key], value, f"{path}{key}.")
        else:
            yield path + key, np.array(value, space[key].dtype).reshape(space[key].shape)


_MAKERS: dict[str, Any] = {
    "gym": functools.partial(_registered, "gymnasium"),
    "safety": functools.partial(_registered, "safety_gymnasium"),
    "metaworld": _metaworld,
    "swm": _swm,
}


def _described(space: Any) -> tuple[str, Any]:
    from gymnasium import spaces

    if isinstance(space, spaces.Box):
        return "Box", (space.low, space.high)
    if isinstance(space, spaces.Discrete):
        return "Discrete", (int(space.n), int(space.start))
    if isinstance(space, spaces.MultiBinary):
        return "MultiBinary", list(space.shape)
    if isinstance(space, spaces.Dict) and all(isinstance(key, str) for key in space.spaces):
        return "Dict", [(key, _described(entry)) for key, entry in space.spaces.items()]
    raise Refused(f"The space {space} is not supported. Use Box, Discrete, MultiBinary or a Dict of them.")


def _sendable(value: Any) -> Any:
    """Anything but numbers, text and containers of them becomes the name of its type."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return value.item()
    if isinstance(value, Mapping):
        return {key: _sendable(entry) for key, entry in value.items() if isinstance(key, str)}
    if isinstance(value, (tuple, list)):
        return [_sendable(entry) for entry in value]
    array = np.asarray(value) if hasattr(value, "__array__") or isinstance(value, (int, float)) else None
    # A copy, since an env may write its next result into the same array.
    return array.copy() if array is not None and array.dtype.kind in "biuf" else type(value).__name__


def _warning_counts(env: Any) -> Any:
    mujoco = sys.modules.get("mujoco")
    data = getattr(env.unwrapped, "data", None)
    if not (mujoco and isinstance(data, mujoco.MjData) and data.warning.number.any()):
        return None
    return {
        name: int(data.warning[kind].number)
        for name, kind in mujoco.mjtWarning.__members__.items()
        if name.startswith("mjWARN_")
    }
