"""Stand-ins for envs that live in child processes, of which there is at most one for each core."""

import itertools
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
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

    def __init__(
        self, name: str, python: str, timeout: float, unlimited: bool = False, lingers: bool = False
    ) -> None:
        """`unlimited` lifts the envs' own time limits.

        With `lingers`, processes last as long as this object does, since a suite takes seconds to import.
        """
        self._lingers = lingers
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
            if len(self._open) < machine.cores() and all(self._open.values()):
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
            if not self._open[child] and not (self._lingers and child.is_alive):
                del self._open[child]
                child.close()


class RemoteEnv(gymnasium.Env):
    def __init__(
        self, owner: RemoteEnvs, child: Child, number: int, about: dict[str, Any], render_mode: str | None
    ) -> None:
        self._owner, self.child, self.number, self._closed = owner, child, number, False
        self.observation_space, self.action_space = _space(*about["observation"]), _space(*about["action"])
        self.metadata, self.render_mode = {"render_modes": about["render_modes"]}, render_mode
        # The limit that `time_limits.own_limit` would find if the env ran in this process.
        self._limit = about["limit"] if about["is_registered"] else max(about["limit"], DEFAULT_MAX_STEPS)
        self.spec, self.diverged = EnvSpec("Remote", max_episode_steps=self._limit), False

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return _as_tuple(_call(self.child, f"reset(seed={seed})", "reset", self.number, seed, options))

    def step(self, action: Any) -> Any:
        [[reply]] = _call(self.child, "step", "hold", [self.number], [action], [1])
        return self.received(*reply)

    def received(self, result: Any, warnings: dict[str, int] | None) -> Any:
        self.diverged = any(map((warnings or {}).get, DIVERGENCE_WARNINGS))
        return _as_tuple(result)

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


class RemoteVectorEnv(GymVectorEnv):
    """Steps all processes at once. A message costs about as much as a step, so each carries many."""

    envs: dict[int, Any]
    _pool: ThreadPoolExecutor | None = None

    def step(self, slots: Sequence[int], actions: np.ndarray) -> list[Step]:
        return [step for [step] in self.hold(slots, actions, [1] * len(slots))]

    def hold(self, slots: Sequence[int], actions: np.ndarray, repeats: Sequence[int]) -> list[list[Step]]:
        """For each slot, from one step up to its repeats. None of them follows the end of an episode."""
        if not isinstance(self.envs[0], RemoteEnv):  # a wrapper has to see each step
            return [[step] for step in super().step(slots, actions)]
        groups: dict[Child, list[tuple[int, Any, int]]] = {}
        for slot, action, count in zip(slots, actions, repeats, strict=True):
            count = max(min(count, self.spec.max_steps - self._times[slot]), 1)
            groups.setdefault(self.envs[slot].child, []).append(
                (slot, self.spec.actions.to_env(action), count)
            )

        def hold_in(child: Child) -> dict[int, Any]:
            own, held, counts = zip(*groups[child], strict=True)
            replies = _call(child, "step", "hold", [self.envs[slot].number for slot in own], held, counts)
            return dict(zip(own, replies, strict=True))

        self._pool = self._pool or ThreadPoolExecutor(machine.cores())
        first, *others = groups
        pending = [self._pool.submit(hold_in, child) for child in others]
        replies = hold_in(first)
        for future in pending:
            replies |= future.result()
        return [[self._read(slot, self.envs[slot].received(*one)) for one in replies[slot]] for slot in slots]

    def redraw_noise(self, slot: int, seed: int) -> None:
        env = self.envs[slot].unwrapped
        _call(env.child, "the reseeding of its generators", "redraw_noise", env.number, seed)

    def set_goal(self, slot: int, state: np.ndarray) -> None:
        env = self.envs[slot].unwrapped
        _call(env.child, "the setting of its goal", "set_goal", env.number, state)

    def _own_generators(self, slot: int) -> AbstractContextManager[None]:
        return nullcontext()  # the env draws in another process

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
