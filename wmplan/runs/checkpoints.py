"""Orbax checkpoints: named arrays and a JSON record, with a digest of each file. Nothing is pickled."""

import gc
import json
import logging
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from wmplan.core.errors import InputError, RunError
from wmplan.runs.folder import writing
from wmplan.runs.ledger import PREFIX, digest
from wmplan.runs.migrations import check_format
from wmplan.runs.migrations.checkpoints import MIGRATIONS

FORMAT = 2
_RECORD = "record.json"
_DIGESTS = "sha256.json"
_PARTIAL = f"{PREFIX}partial"


def named_leaves(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="-"): leaf for path, leaf in leaves}


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    record: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def tree(self, name: str, like: Any) -> Any:
        """The saved tree `name`, which must have the structure and shapes of `like`."""
        leaves = []
        for key, expected in named_leaves({name: like}).items():
            found = self.arrays.get(key) if expected.size else np.zeros(expected.shape, expected.dtype)
            if found is None or found.shape != expected.shape:
                raise InputError(
                    f"The checkpoint {self.path} does not fit the config: {key} should have the shape "
                    f"{expected.shape}, but {'is missing' if found is None else f'has {found.shape}'}."
                )
            leaves.append(found)
        return jax.tree.unflatten(jax.tree.structure(like), leaves)


class Checkpoints:
    """`folder/<env steps>/`. A checkpoint is renamed into place only once it is complete."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()

    def steps(self) -> list[int]:
        return sorted(int(path.name) for path in self._folder.glob("*") if path.name.isdecimal())

    def save(self, step: int, trees: dict[str, Any], record: dict[str, Any], keep: int) -> None:
        arrays = {name: np.asarray(leaf) for name, leaf in named_leaves(trees).items() if np.size(leaf)}
        path = self._folder / str(step)
        partial = self._folder / _PARTIAL
        try:
            _write_arrays(partial, arrays)
            (partial / _RECORD).write_text(json.dumps({"format": FORMAT} | record))
            files = (file for file in partial.rglob("*") if file.is_file())
            digests = {file.relative_to(partial).as_posix(): digest(file) for file in files}
            (partial / _DIGESTS).write_text(json.dumps(digests))
            partial.rename(path)
        except OSError as error:
            raise RunError(
                f"Cannot save the checkpoint {path}: {_brief(error)}. Earlier ones are intact: free some "
                "space and run the same command to resume."
            ) from None
        finally:
            for leftover in self._folder.glob(f"{_PARTIAL}*"):
                shutil.rmtree(leftover, ignore_errors=True)
        for old in (self._folder / str(step) for step in self.steps()[:-keep]):
            if _is_as_saved(old):
                with writing(old):
                    shutil.rmtree(old.rename(partial))  # so that a kill leaves no half of a checkpoint

    def latest(self) -> Checkpoint | None:
        return self.load(steps[-1]) if (steps := self.steps()) else None

    def record(self, step: int) -> dict[str, Any]:
        """A damaged checkpoint is an error: falling back silently would give another model's numbers."""
        path = self._folder / str(step)
        if damaged := _first_damaged_file(path):
            earlier = [other for other in self.steps() if other < step]
            fallback = f"go on from checkpoint {earlier[-1]}" if earlier else "train from the start"
            raise InputError(
                f"The checkpoint {path} is damaged: its file {damaged} is missing or has changed. "
                f"Move that folder away to {fallback}."
            )
        record = json.loads((path / _RECORD).read_bytes())
        check_format(path, record["format"], *MIGRATIONS, FORMAT)
        return record

    def load(self, step: int) -> Checkpoint:
        path = self._folder / str(step)
        record = self.record(step)
        with ocp.PyTreeCheckpointer() as checkpointer:
            arrays = {name: np.asarray(value) for name, value in checkpointer.restore(path).items()}
        if migrate := MIGRATIONS.get(record["format"]):
            migrate(record, arrays)
        return Checkpoint(path, record, arrays)


def _write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    """Orbax logs a failure from each of its tasks, and raises it too. Only what it raises is kept."""
    if not isinstance(sys.unraisablehook, _LateWriteFilter):
        sys.unraisablehook = _LateWriteFilter(sys.unraisablehook)
    with _muted("absl", "asyncio"):
        try:
            with ocp.PyTreeCheckpointer() as checkpointer:
                checkpointer.save(path, arrays, force=True)
            return
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError
            cause = _brief(error)
        gc.collect()  # asyncio logs a failed task when it is collected
    raise OSError(cause)


@dataclass(frozen=True)
class _LateWriteFilter:
    """After one write fails, TensorStore prints a traceback for each that ends later and finds Orbax's
    event loop closed. Nothing tells when the last has ended, so this hook stays, and passes all else on."""

    hook: Callable[..., Any]

    def __call__(self, failure: "sys.UnraisableHookArgs") -> None:
        trace = failure.exc_traceback
        if not (trace and trace.tb_frame.f_code.co_name == "call_soon_threadsafe"):
            self.hook(failure)


@contextmanager
def _muted(*names: str) -> Iterator[None]:
    def drop(record: logging.LogRecord) -> bool:  # one for each call, since seeds save from several threads
        return False

    for name in names:
        logging.getLogger(name).addFilter(drop)
    try:
        yield
    finally:
        for name in names:
            logging.getLogger(name).removeFilter(drop)


def _first_damaged_file(path: Path) -> str | None:
    """Orbax does not notice every kind of damage, and reports the rest in many ways."""
    try:
        digests = json.loads((path / _DIGESTS).read_bytes())
    except (OSError, ValueError):
        return _DIGESTS
    if not isinstance(digests, dict) or _RECORD not in digests:
        return _DIGESTS
    return next(
        (n for n, sha in digests.items() if not (path / n).is_file() or digest(path / n) != sha), None
    )


def _is_as_saved(path: Path) -> bool:
    """Its digests are a checkpoint's ledger. One with a changed or an added file is never deleted."""
    if path.is_symlink() or _first_damaged_file(path):
        return False
    files = {file.relative_to(path).as_posix() for file in path.rglob("*") if not file.is_dir()}
    return files == {_DIGESTS, *json.loads((path / _DIGESTS).read_bytes())}


def _brief(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    if code := re.search(r"(?:OS error |os_error_code='|Errno )(\d+)", str(error)):
        return os.strerror(int(code[1]))
    text = str(error).partition(" [")[0].strip() or type(error).__name__
    return text.splitlines()[0][:300]
