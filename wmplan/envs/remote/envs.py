"""Stand-ins for envs that live in child processes, of which there is at most one for each core."""

import itertools
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from wmplan.core import machine
from wmplan.core.episode import Step
from wmplan.core.errors import InputError, RunError
from wmplan.core.objects import is_local, users_folder
from wmplan.core.pipe.peers import CallFailed, Child
from wmplan.envs.gym.vector import DEFAULT_MAX_STEPS, GymVectorEnv
from wmplan.envs.mujoco.physics import DIVERGENCE_WARNINGS
from wmplan.envs.remote.hosted import HostedEnvs, Refused
from wmplan.envs.user_code import RESUME_HINT


class RemoteEnvs:
    """Makes envs in the interpreter `python`. A process ends when its last env is closed."""

    def __init__(self, name: str, python: str, timeout: float, unlimited: bool = False) -> None:
        """`unlimited` lifts the envs' own time limits."""
        if is_local(name):
            raise InputError("env.python cannot import an object of this process. Name it as module:object.")
        self._name, self._python, self._timeout, self._unlimited = name, python, timeout, unlimited
        self._open: dict[Child, int] = {}  # the number of envs in each
        self._numbers, self._lock = itertools.count(), threading.Lock()

    def __call__(self, **kwargs: Any) -> "RemoteEnv":
        child, number = self._acquire(), next(self._numbers)
        try:
            about = child.call("make", number, self._name, kwargs, self._unlimited)
        except BaseException as error:
            self.release(child)
            if not isinstance(error, CallFailed):
                raise
            kind, message, _ = error.failure
            if kind in (Refused.__name__, "ImportError", "ModuleNotFoundError") or not error.failure.trace:
                raise InputError(f"Cannot make the env {self._name!r} in {self._python}: {message}") from None
            raise _raised(f"the making of {self._name!r}", error) from None
        return RemoteEnv(self, child, number, about, kwargs.get("render_mode"))

    def _acquire(self) -> Child:
        with self._lock:
            if len(self._open) < machine.cores():
                child = Child(HostedEnvs, self._python, self._timeout, "env")
                *modules, _ = self._name.removeprefix("gym:").split(":")
                if modules and (folder := users_folder(modules[0])):
                    child.call("search", folder)
                self._open[child] = 0
            child = min(self._open, key=self._open.__getitem__)
            self._open[child] += 1
            return child

    def release(self, child: Child) -> None:
        with self._lock:
            self._open[child] -= 1
            if not self._open[child]:
                del self._open[child]
                child.close()


class RemoteEnv(gymnasium.Env):
    def __init__(
        self, owner: RemoteEnvs, child: Child, number: int, about: dict[str, Any], render_mode: str | None
    ) -> None:
        self._owner, self.child, self.number, self._closed = owner, child, number, False
        self.observation_space, self.action_space = _space(*about["observation"]), _space(*about["action"])
        self.metadata, self.render_mode = {"render_modes": about["render_modes"]}, render_mode
        # As `time_limits.own_limit` would find it in this process.
        self._limit = about["limit"] if about["is_registered"] else max(about["limit"], DEFAULT_MAX_STEPS)
        self.spec, self.diverged = EnvSpec("Remote", max_episode_steps=self._limit), False

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return _as_tuple(_call(self.child, f"reset(seed={seed})", "reset", self.number, seed, options))

    def step(self, action: Any) -> Any:
        return step_together([self], [action])[0]

    def render(self) -> Any:
        return _call(self.child, "render", "render", self.number)

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        try:
            with suppress(RunError):  # a process that has died has nothing to close, and was reported
                self.child.call("close", self.number)
        except CallFailed as error:
            raise _raised("close", error) from None
        finally:
            self._owner.release(self.child)


def step_together(envs: Sequence[RemoteEnv], actions: Sequence[Any]) -> list[Any]:
    """Steps envs of one process with one message."""
    replies = _call(envs[0].child, "step", "step", [env.number for env in envs], list(actions))
    for env, (_, warnings) in zip(envs, replies, strict=True):
        env.diverged = any(map((warnings or {}).get, DIVERGENCE_WARNINGS))
    return [_as_tuple(result) for result, _ in replies]


class RemoteVectorEnv(GymVectorEnv):
    """Steps all processes at once."""

    envs: dict[int, Any]
    _pool: ThreadPoolExecutor | None = None

    def step(self, slots: Sequence[int], actions: np.ndarray) -> list[Step]:
        if not isinstance(self.envs[0], RemoteEnv):  # a wrapper has to see each step
            return super().step(slots, actions)
        chosen = {slot: self.spec.actions.to_env(a) for slot, a in zip(slots, actions, strict=True)}
        groups: dict[Child, list[int]] = {}
        for slot in slots:
            groups.setdefault(self.envs[slot].child, []).append(slot)

        def step_group(group: list[int]) -> dict[int, Any]:
            results = step_together([self.envs[slot] for slot in group], [chosen[slot] for slot in group])
            return dict(zip(group, results, strict=True))

        self._pool = self._pool or ThreadPoolExecutor(machine.cores())
        first, *others = groups.values()
        pending = [self._pool.submit(step_group, group) for group in others]
        results = step_group(first)
        for future in pending:
            results |= future.result()
        return [self._read(slot, results[slot]) for slot in slots]

    def _has_diverged(self, slot: int) -> bool:
        return self.envs[slot].unwrapped.diverged

    def close(self) -> None:
        super().close()
        if self._pool:
            self._pool.shutdown()


def _as_tuple(result: Any) -> Any:
    return tuple(result) if isinstance(result, list) else result


def _call(child: Child, where: str, method: str, *arguments: Any) -> Any:
    try:
        return child.call(method, *arguments)
    except CallFailed as error:
        raise _raised(where, error) from None


def _raised(where: str, error: CallFailed) -> RunError:
    return RunError(f"The env raised an error in {where}: {error}\n{error.failure.trace}{RESUME_HINT}")


def _space(kind: str, content: Any) -> spaces.Space:
    if kind == "Box":
        return spaces.Box(*content, dtype=content[0].dtype)
    if kind == "Discrete":
        return spaces.Discrete(content[0], start=content[1])
    if kind == "MultiBinary":
        return spaces.MultiBinary(content)
    return spaces.Dict([(key, _space(*entry)) for key, entry in content])
