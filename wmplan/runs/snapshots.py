"""The weights along a run's training, without replay or optimiser: one .npz each. Nothing is pickled."""

import json
import math
import re
import zipfile
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np

from wmplan.core.errors import InputError
from wmplan.runs.checkpoints import Checkpoint, named_leaves
from wmplan.runs.folder import RunFolder, replacing
from wmplan.runs.migrations import check_format

FORMAT = 1
TICK = 20  # updates between two chances of a snapshot
_FOLDER = "snapshots"
_RECORD = "record.json"
_NAME = re.compile(r"updates-([1-9][0-9]*)\.npz")


def _priority(updates: int) -> float:
    """Round numbers of ticks come first, and early ones before late ones.

    The best few of any run are then about evenly spaced in the square root of the updates. No budget enters,
    so a run that is resumed or extended keeps what an unbroken one would.
    """
    ticks = max(updates // TICK, 1)
    power_of_two = math.gcd(ticks, 2**62)  # the largest that divides it
    return power_of_two / math.sqrt(ticks)


def _name(updates: int) -> str:
    return f"updates-{updates}.npz"


class Snapshots:
    """`snapshots/updates-<n>.npz` in a run's folder."""

    def __init__(self, run: RunFolder) -> None:
        self._run = run
        self._folder = RunFolder(run.path / _FOLDER)

    def updates(self) -> list[int]:
        matches = (_NAME.fullmatch(path.name) for path in self._folder.path.glob("*.npz"))
        return sorted(int(match[1]) for match in matches if match)

    def rewind(self, updates: int) -> None:
        """Drops the snapshots after `updates`, since training goes on from there and makes them again."""
        if self._folder.path.is_file():
            self._run.check(_FOLDER)
        later = [f"{_FOLDER}/{_name(own)}" for own in self.updates() if own > updates]
        self._run.delete(*later)
        self._run.keep_earlier(*later)  # those that were edited or damaged
        self._run.check(*later)

    def clear(self) -> None:
        self._folder.clear("*.npz")

    def offer(self, updates: int, trees: dict[str, Any], record: dict[str, Any], keep: int) -> None:
        """Saves it only if it is among the `keep` best, and then deletes those that no longer are."""
        held = self.updates()
        kept = sorted([*held, updates], key=_priority, reverse=True)[:keep]
        if updates in kept:
            self._save(updates, trees, record)
            self._folder.delete(*(_name(own) for own in held if own not in kept))

    def _save(self, updates: int, trees: dict[str, Any], record: dict[str, Any]) -> None:
        arrays: dict[str, Any] = {name: np.asarray(leaf) for name, leaf in named_leaves(trees).items()}
        dtypes = {name: array.dtype.name for name, array in arrays.items()}  # NumPy's files lack bfloat16
        text = json.dumps({"format": FORMAT, **record, "dtypes": dtypes})
        arrays[_RECORD] = np.frombuffer(text.encode(), np.uint8)
        with replacing(self._folder.created().path / _name(updates)) as partial:
            np.savez(partial, allow_pickle=False, **arrays)

    def load(self, updates: int) -> Checkpoint:
        path = self._folder.path / _name(updates)
        try:
            return _read(path)
        except InputError:
            raise
        except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile):
            raise InputError(f"The snapshot {path} is damaged. Move it away to use the others.") from None


def _read(path: Path) -> Checkpoint:
    """The archive has a checksum of each array, which reading verifies."""
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        record = json.loads(archive[_RECORD].tobytes())
        check_format(path, record["format"], FORMAT)
        arrays = {name: archive[name].view(jnp.dtype(dtype)) for name, dtype in record.pop("dtypes").items()}
    return Checkpoint(path, record, arrays)
