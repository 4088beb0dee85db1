"""The user's model and reward function: where they run, and how their failures are reported."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from wmplan.core.errors import InputError, RunError
from wmplan.core.objects import import_object, is_local, users_folder
from wmplan.core.pipe.peers import CallFailed, Child, Local
from wmplan.models.outside.hosted import Hosted, Refused


class ModelError(RunError):
    """The model raised an exception or broke its contract. It can still be called."""


@contextmanager
def as_bad_input() -> Iterator[None]:
    """A model that fails on its first calls cannot be used, so the command exits with 2."""
    try:
        yield
    except ModelError as error:
        raise InputError(str(error)) from error.__cause__


class UserCode:
    def __init__(self, model: str, reward: str = "", python: str = "", timeout: float = 0.0) -> None:
        """`model` and `reward` are `module:object` names. With `python`, both run in that interpreter."""
        self.model = model
        self.reward = reward
        self._python = python
        self._peer = Child(Hosted, python, timeout, "model") if python else Local(Hosted)
        try:
            context, has = self._load("load", model)
            self.context: int = context
            self.has: list[str] = has  # of `encode`, `propose` and an argument "goal"
            if reward:
                self._load("load_reward", reward)
        except BaseException:
            self.close()
            raise

    def _load(self, method: str, name: str) -> Any:
        subject = self._subject(method)
        if ":" not in name:
            raise InputError(f"{subject} must be named as module:object, such as my_file:Thing.")
        if self._python and is_local(name):
            raise InputError(
                f"{subject} is an object of this process, which model.python cannot import. "
                "Name it as module:object."
            )
        if self._python and (folder := users_folder(name)):
            self._peer.call("search", folder)
        given = import_object(name) if is_local(name) else name
        with as_bad_input():
            return self.call(method, given, doing="as it was loaded")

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
