"""Orbax checkpoints: named arrays and a JSON record, with a digest over both. Nothing is pickled."""

import hashlib
import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from wmplan.core.errors import InputError, RunError
from wmplan.runs.folder import check_format

FORMAT = 1


def _named(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="-"): leaf for path, leaf in leaves}


def _digest(arrays: dict[str, np.ndarray]) -> np.ndarray:
    sha = hashlib.sha256()
    for name in sorted(arrays):
        sha.update(f"{name}{arrays[name].shape}{arrays[name].dtype}".encode())
        sha.update(arrays[name].tobytes())
    return np.frombuffer(sha.digest(), np.uint8)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    record: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def tree(self, name: str, like: Any) -> Any:
        """The saved tree `name`, which must have the structure and shapes of `like`."""
        leaves = []
        for key, expected in _named({name: like}).items():
            found = self.arrays.get(key) if expected.size else np.zeros(expected.shape, expected.dtype)
            if found is None or found.shape != expected.shape:
                raise InputError(
                    f"The checkpoint {self.path} does not fit the config: {key} should have the shape "
                    f"{expected.shape}, but {'is missing' if found is None else f'has {found.shape}'}."
                )
            leaves.append(found)
        return jax.tree.unflatten(jax.tree.structure(like), leaves)


class Checkpoints:
    """`folder/<env steps>/`. Orbax renames a checkpoint into place only once it is whole."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()

    def steps(self) -> list[int]:
        return sorted(int(path.name) for path in self._folder.glob("*") if path.name.isdecimal())

    def save(self, step: int, trees: dict[str, Any], record: dict[str, Any], keep: int) -> None:
        arrays = {name: np.asarray(leaf) for name, leaf in _named(trees).items() if np.size(leaf)}
        arrays["record"] = np.frombuffer(json.dumps({"format": FORMAT} | record).encode(), np.uint8)
        arrays["digest"] = _digest(arrays)
        path = self._folder / str(step)
        try:
            with ocp.PyTreeCheckpointer() as checkpointer:
                checkpointer.save(path, arrays)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError
            raise RunError(
                f"Cannot save the checkpoint {path}: {_brief(error)}. Earlier ones are intact: free some "
                "space and run the same command to resume."
            ) from None
        finally:
            for partial in self._folder.glob("*.orbax-checkpoint-tmp*"):
                shutil.rmtree(partial, ignore_errors=True)
        for old in self.steps()[:-keep]:
            shutil.rmtree(self._folder / str(old))

    def latest(self) -> Checkpoint | None:
        """A damaged checkpoint is an error: falling back silently would give another model's numbers."""
        steps = self.steps()
        if not steps:
            return None
        path = self._folder / str(steps[-1])
        try:
            arrays = _read(path)
        except Exception as error:  # damage surfaces as many kinds of error, plain Exception among them
            fallback = f"go on from checkpoint {steps[-2]}" if len(steps) > 1 else "train from the start"
            raise InputError(
                f"The checkpoint {path} is damaged ({_brief(error)}). Move that folder away to {fallback}."
            ) from None
        record = json.loads(arrays.pop("record").tobytes())
        check_format(path, record["format"], FORMAT)
        return Checkpoint(path, record, arrays)


def _read(path: Path) -> dict[str, np.ndarray]:
    with ocp.PyTreeCheckpointer() as checkpointer:
        arrays = {name: np.asarray(value) for name, value in checkpointer.restore(path).items()}
    if not np.array_equal(arrays.pop("digest"), _digest(arrays)):
        raise ValueError("its contents do not match their digest")
    return arrays


def _brief(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    text = str(error).partition(" [")[0].strip() or type(error).__name__
    return text.splitlines()[0][:300]
