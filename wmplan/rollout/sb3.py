"""What a Stable-Baselines3 model saw in training: the env's observation, through its VecEnv wrappers."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
import numpy as np

from wmplan.core.errors import InputError

# Maps (a batch of one observation, whether it starts an episode) to the next wrapper's batch.
Transform = Callable[[Any, bool], Any]

_ONLY_WATCH = ("VecMonitor", "VecCheckNan", "VecVideoRecorder")
_HARMLESS = (gymnasium.wrappers.ClipAction, gymnasium.wrappers.DtypeObservation)


class TrainingView:
    """Nothing of the model is changed: the statistics of VecNormalize stay as they are."""

    def __init__(self, name: str, model: Any, env: gymnasium.Env | None) -> None:
        """`env` is the one to be played, if it is a Gymnasium env."""
        wrappers, base = _unwrapped(model)
        self._transforms = [transform for own in wrappers if (transform := _transform(name, own))]
        for trained_on in getattr(base, "envs", [])[:1]:
            _check_same_wrappers(name, trained_on, env)

    def __call__(self, obs: Any, is_first: bool) -> Any:
        if not self._transforms:
            return obs
        batch = _map(lambda x: np.asarray(x)[None], obs)
        for transform in self._transforms:
            batch = transform(batch, is_first)
        return _map(lambda x: np.array(x[0]), batch)


def _map(function: Callable[[Any], np.ndarray], obs: Any) -> Any:
    return {key: function(entry) for key, entry in obs.items()} if isinstance(obs, dict) else function(obs)


def _unwrapped(model: Any) -> tuple[list[Any], Any]:
    """The model's VecEnv wrappers, the innermost first, and the VecEnv under them."""
    if not hasattr(model, "get_vec_normalize_env"):  # another library's object with the same `predict`
        return [], None
    env = model.get_env() or model.get_vec_normalize_env()
    wrappers: list[Any] = []
    while hasattr(env, "venv"):
        wrappers.insert(0, env)
        env = env.venv
    return wrappers, env


def _transform(name: str, wrapper: Any) -> Transform | None:
    # Go by the class that defines `step_wait`: a subclass that overrides it is an unknown wrapper.
    kind = type(wrapper).step_wait.__qualname__.removesuffix(".step_wait")
    if kind == "VecNormalize":
        return lambda batch, is_first: wrapper.normalize_obs(batch)
    if kind == "VecTransposeImage":
        return lambda batch, is_first: wrapper.transpose_observations(batch)
    if kind == "VecExtractDictObs":
        return lambda batch, is_first: batch[wrapper.key]
    if kind == "VecFrameStack":
        return _stacking(copy.deepcopy(wrapper.stacked_obs))
    if kind in _ONLY_WATCH:
        return None
    raise InputError(
        f"The policy {name!r} has its env in a {type(wrapper).__name__}, which may change what it sees or "
        "does. Name a function of the env's own observation that does the same and then calls `predict`."
    )


def _stacking(stack: Any) -> Transform:
    """`stack` has a row for each training env. One observation fills them all."""

    def transform(batch: Any, is_first: bool) -> Any:
        stacked = stack.reset(batch) if is_first else stack.update(batch, np.zeros(1, bool), [{}])[0]
        return _map(lambda x: x[:1], stacked)

    return transform


def _check_same_wrappers(name: str, trained_on: gymnasium.Env, env: gymnasium.Env | None) -> None:
    """A Gymnasium wrapper is part of the env, so the env that is played needs it too."""
    if env is not None and _is_ours(env.unwrapped):  # it runs in another process, where wrappers are hidden
        return
    present = {type(wrapper) for wrapper in _gym_wrappers(env)}
    for wrapper in _gym_wrappers(trained_on):
        if type(wrapper) not in present and _changes_the_view(wrapper):
            raise InputError(
                f"The policy {name!r} was trained behind the wrapper {type(wrapper).__name__}, which this "
                "env lacks. Name a function of the env's own observation that does the same and then calls "
                "`predict`."
            )


def _gym_wrappers(env: gymnasium.Env | None) -> Iterator[gymnasium.Wrapper]:
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def _is_ours(thing: object) -> bool:
    return type(thing).__module__.startswith("wmplan.")


def _changes_the_view(wrapper: gymnasium.Wrapper) -> bool:
    if isinstance(wrapper, _HARMLESS) or _is_ours(wrapper):
        return False
    if isinstance(wrapper, gymnasium.wrappers.RescaleAction):
        return wrapper.action_space != wrapper.env.action_space
    return isinstance(wrapper, gymnasium.ObservationWrapper | gymnasium.ActionWrapper)
