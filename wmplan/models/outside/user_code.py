"""The user's model and reward function: where they run, and how their failures are reported."""

from typing import Any

from wmplan.core.errors import InputError, RunError
from wmplan.core.objects import import_object, is_local, users_folder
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
        if self._python and (folder := users_folder(name)):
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
