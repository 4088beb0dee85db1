"""The user's model and reward function: where they run, and how their failures are reported."""

import importlib.util
import sysconfig
from contextlib import suppress
from pathlib import Path
from typing import Any

from wmplan.core.errors import InputError, RunError
from wmplan.core.objects import import_object, is_local
from wmplan.core.pipe.peers import CallFailed, Child, Local, Peer
from wmplan.models.outside.hosted import Hosted, Refused


class ModelError(RunError):
    """The model raised an exception or broke its contract. It can still be called."""


class UserCode:
    def __init__(self, model: str, reward: str = "", python: str = "", timeout: float = 0.0) -> None:
        """`model` and `reward` are `module:object` names. With `python`, both run in that interpreter."""
        self.model, self.reward, self._python = model, reward, python
        self._peer: Peer = Child(Hosted, python, timeout, "model") if python else Local(Hosted)
        try:
            self.context: int = self._load("load", model)
            if reward:
                self._load("load_reward", reward)
        except BaseException:
            self.close()
            raise

    def _load(self, method: str, name: str) -> Any:
        if ":" not in name:
            raise InputError(
                f"{self._subject(method)} must be named as module:object, such as my_file:Thing."
            )
        if self._python and is_local(name):
            raise InputError(
                f"{self._subject(method)} is an object of this process, which model.python cannot import. "
                "Name it as module:object."
            )
        if self._python and (folder := _users_folder(name)):
            self._peer.call("search", folder)
        try:
            return self.call(
                method, import_object(name) if is_local(name) else name, doing="as it was loaded"
            )
        except ModelError as error:
            raise InputError(str(error)) from error.__cause__

    def call(self, method: str, *arguments: Any, doing: str = "") -> Any:
        """`doing` completes "The model raised an error"."""
        try:
            return self._peer.call(method, *arguments)
        except CallFailed as error:
            kind, message, trace = error.failure
            if kind == Refused.__name__:
                raise self.breach(method, message) from None
            text = f"{self._subject(method)} raised an error {doing}: {kind}: {message[:1000]}"
            if trace:
                text += f"\nIt was raised here:\n{trace.rstrip()}"
            raise ModelError(text) from error.__cause__

    def breach(self, method: str, problem: str) -> ModelError:
        return ModelError(f"{self._subject(method)} {problem}. See docs/assess.md.")

    def _subject(self, method: str) -> str:
        return f"objective.reward {self.reward!r}" if "reward" in method else f"The model {self.model!r}"

    def close(self) -> None:
        self._peer.close()


def _users_folder(name: str) -> str | None:
    """Where this process would find the module, unless that is among its own installed packages."""
    with suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(name.partition(":")[0].partition(".")[0])
        if spec and spec.has_location and spec.origin:
            folder = Path(spec.origin).parents[1 if spec.submodule_search_locations else 0]
            is_installed = {"site-packages", "dist-packages"} & set(folder.parts)
            if not is_installed and not folder.is_relative_to(sysconfig.get_path("stdlib")):
                return str(folder)
    return None
