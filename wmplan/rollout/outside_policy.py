"""A policy that was trained elsewhere. It sees the env's own observations, and answers in the env's units."""

import inspect
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from jaxtyping import Float

from wmplan.core import optional
from wmplan.core.episode import Episode, Goal
from wmplan.core.errors import InputError, RunError
from wmplan.core.objects import import_object
from wmplan.core.protocols import HostEnvs
from wmplan.core.spec import Spec
from wmplan.envs.goals.envs import underlying
from wmplan.envs.gym.vector import GymVectorEnv
from wmplan.envs.pixels import GymPixels
from wmplan.rollout.host import Slots
from wmplan.rollout.sb3 import TrainingView

_FORMS = (
    "A policy is a function of the observation, an object with act(obs) and an optional reset(), or one with "
    "Stable-Baselines3's predict."
)
_ROUNDING = 1e-5  # by which an action may leave [-1, 1] before it counts as clipped


class OutsidePolicy:
    """It may have a memory, so it plays one episode at a time."""

    def __init__(self, name: str, envs: HostEnvs) -> None:
        """`name` is the `module:object` of a policy, or of a class or function that makes one."""
        if ":" not in name:
            raise InputError(f"The policy {name!r} must be named as module:object, such as my_file:policy.")
        self.name = name
        self._spec = envs.spec
        self._own_observation = _in_own_layout(underlying(envs))
        self.calls = self.clipped = 0
        with self._calling("as it was loaded", InputError):
            policy = import_object(name)
            if inspect.isclass(policy) or (inspect.isroutine(policy) and _takes_no_arguments(policy)):
                policy = policy()
        self._reset = getattr(policy, "reset", None)
        self._is_sb3 = not hasattr(policy, "act") and hasattr(policy, "predict")
        self._act = policy.predict if self._is_sb3 else getattr(policy, "act", policy)
        if not callable(self._act):
            raise InputError(f"The policy {name!r} is a {type(policy).__name__}. {_FORMS}")
        if self._is_sb3:
            self._view = TrainingView(name, policy, _gymnasium_env(underlying(envs)))
        self._accepted = _keywords(self._act, "state", "episode_start", "deterministic")
        try:  # so that a policy for another env is refused before anything plays
            first = envs.reset(0, 0)
            self.reset(0, optional.goal(envs, 0))
            self.act(first.obs)
        except RunError as error:
            raise InputError(str(error)) from error.__cause__
        self.calls = self.clipped = 0

    def reset(self, seed: int, goal: Goal | None = None) -> None:
        self._seed = seed
        self._state = None
        self._starting = True
        if self._reset:
            options = {"seed": seed} | ({"goal": self._own_observation(goal.obs)} if goal else {})
            with self._calling("in `reset`"):
                self._reset(**{key: options[key] for key in _keywords(self._reset, *options)})

    def act(self, obs: np.ndarray) -> Float[np.ndarray, " a"]:
        """From a flat observation to an action in [-1, 1]."""
        given = self._own_observation(obs)
        with self._calling(f"in the episode with seed {self._seed}"):
            action = self._predict(given) if self._is_sb3 else self._act(given)
        self.calls += 1
        self._starting = False
        return self._canonical(action)

    def _predict(self, obs: Any) -> Any:
        options = {"state": self._state, "episode_start": np.array([self._starting]), "deterministic": True}
        result = self._act(self._view(obs, self._starting), **{key: options[key] for key in self._accepted})
        action, self._state = result if isinstance(result, tuple) else (result, None)
        return action

    def _canonical(self, action: Any) -> Float[np.ndarray, " a"]:
        space = self._spec.actions
        try:
            values = np.asarray(action.tolist() if hasattr(action, "tolist") else action, float).ravel()
        except (TypeError, ValueError):
            values = np.zeros(0)
        if space.discrete:
            choices = space.low[0] + np.arange(space.size)
            if values.size != 1 or values[0] not in choices:
                raise self._refused(action, f"one integer from {choices[0]:g} to {choices[-1]:g}")
            return (choices == values[0]).astype(float)
        if values.size != space.size or not np.isfinite(values).all():
            raise self._refused(action, f"finite numbers of the shape {space.shape}")
        low, high = np.array(space.low), np.array(space.high)
        scaled = 2 * (values - low) / np.where(high > low, high - low, 1) - 1
        self.clipped += bool((np.abs(scaled) > 1 + _ROUNDING).any())
        return scaled.clip(-1, 1)

    def _refused(self, action: Any, needed: str) -> RunError:
        return RunError(
            f"The policy {self.name!r} gave {action!r:.80} in the episode with seed {self._seed}. An action "
            f"must be {needed}."
        )

    @contextmanager
    def _calling(self, doing: str, kind: type[Exception] = RunError) -> Iterator[None]:
        try:
            yield
        except (InputError, RunError):
            raise
        except Exception as error:
            frames = [f for f in traceback.extract_tb(error.__traceback__)[1:] if f.filename != __file__]
            detail = "".join(["Traceback (most recent call last):\n", *traceback.format_list(frames)])
            raise kind(
                f"The policy {self.name!r} raised an error {doing}: {type(error).__name__}: {error}\n"
                + (detail.rstrip() if frames else _FORMS)
            ) from error

    def warnings(self) -> list[str]:
        if not self.clipped:
            return []
        return [
            f"The policy {self.name!r} left the bounds of the actions in {self.clipped:,} of {self.calls:,} "
            "decisions, and was clipped. It must answer in the env's own units."
        ]

    def play(self, envs: HostEnvs, seeds: Iterable[int], repeat: int = 1, asks: int = 1) -> Iterator[Episode]:
        """Each action is held for `repeat` steps of `envs`.

        It is the first of `asks` answers to one observation, so that a policy which counts steps keeps time.
        """
        slots = Slots(envs, repeat)
        for index, seed in enumerate(seeds):
            slots.reset(0, index, seed)
            episode = slots.active[0]
            self.reset(seed, episode.goal)
            while not episode.steps[-1].done:
                action, *_ = [self.act(episode.steps[-1].obs) for _ in range(asks)]
                slots.advance({0: action[None]})
            yield replace(episode.finish(), plans=None)


def _takes_no_arguments(function: Callable[..., Any]) -> bool:
    try:
        return not inspect.signature(function).parameters
    except ValueError:  # a compiled function may have no signature
        return False


def _keywords(function: Any, *names: str) -> list[str]:
    """Those of `names` that `function` takes."""
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return []
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return [name for name in names if takes_any or name in parameters]


def _gymnasium_env(envs: HostEnvs) -> gymnasium.Env | None:
    if isinstance(envs, GymPixels):
        return envs._envs[0]
    return envs.envs[0] if isinstance(envs, GymVectorEnv) else None


def _in_own_layout(envs: HostEnvs) -> Callable[[np.ndarray], Any]:
    """From a flat observation to the env's own."""
    if isinstance(envs, GymPixels):
        return envs.own_observation
    if isinstance(envs, GymVectorEnv):
        return partial(_unflattened, envs.spec, envs.envs[0].observation_space)
    return lambda obs: obs.astype(envs.spec.obs_dtype).reshape(envs.spec.image or -1)


def _unflattened(spec: Spec, space: spaces.Space, obs: np.ndarray) -> Any:
    """The inverse of `Spec.flatten`. It is a copy, so a policy cannot alter the episode."""
    ends = np.cumsum([field.size for field in spec.fields])
    parts = {field.path: obs[end - field.size : end] for field, end in zip(spec.fields, ends, strict=True)}

    def entry(space: spaces.Space, path: tuple[str, ...]) -> Any:
        if isinstance(space, spaces.Dict):
            return {key: entry(inner, (*path, key)) for key, inner in space.spaces.items()}
        if isinstance(space, spaces.Discrete):
            return int(space.start + parts[path].argmax())
        is_whole = not np.issubdtype(space.dtype, np.floating)  # an imagined entry may lie between integers
        return (
            (np.rint(parts[path]) if is_whole else parts[path]).astype(space.dtype).reshape(space.shape or ())
        )

    return entry(space, ())
