"""Which files wmplan wrote. Each folder has a ledger of their names and digests, which travels with it.

An entry is appended before its file is put in place, and none is removed. So neither a kill nor a second
process can leave a file of wmplan's that the ledger lacks.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from enum import Enum, auto
from itertools import count, takewhile
from pathlib import Path

import msgspec

from wmplan.core.errors import InputError
from wmplan.runs.migrations import check_format
from wmplan.runs.migrations.ownership import recognises

FORMAT = 1
PREFIX = ".wmplan-"  # of the ledger, and of locks and half-written files
LEDGER = f"{PREFIX}files.jsonl"
_ROW_START = b'{"format": '


class Owner(Enum):
    NOBODY = auto()  # there is no such file
    WMPLAN = auto()
    EDITED = auto()  # wmplan wrote a file of this name, and this is no longer it
    OTHER_KIND = auto()  # such as a summary where a report is to go
    USER = auto()


class _Entry(msgspec.Struct):
    format: int
    name: str
    kind: str
    sha256: str
    head_bytes: int | None = None  # of a file that grows: the digest is of its start


def digest(path: Path, head_bytes: int | None = None) -> str:
    with path.open("rb") as file:
        if head_bytes is None:
            return hashlib.file_digest(file, "sha256").hexdigest()
        return hashlib.sha256(file.read(head_bytes)).hexdigest()


def _ledgers(folder: Path) -> Iterator[Path]:
    """A second is begun only if the first is read-only, as another user's is in a shared folder."""
    yield folder / LEDGER
    for number in count(2):
        yield folder / f"{PREFIX}files.{number}.jsonl"


def record(path: Path, content: Path, kind: str | None = None, grows: bool = False) -> None:
    """Notes that wmplan is putting the file `content` at `path`."""
    head_bytes = content.stat().st_size if grows else None
    entry = _Entry(FORMAT, path.name, kind or path.name, digest(content, head_bytes), head_bytes)
    ledger = next(own for own in _ledgers(path.parent) if not own.exists() or os.access(own, os.W_OK))
    # The newline comes first, so that half an entry from a full disk does not spoil the next.
    with ledger.open("ab") as file:
        file.write(b"\n" + json.dumps(msgspec.to_builtins(entry)).encode())


def _entries(path: Path) -> Iterator[_Entry]:
    mention = f'"name": {json.dumps(path.name)}'.encode()
    for ledger in takewhile(Path.exists, _ledgers(path.parent)):
        lines = ledger.read_bytes().splitlines() if os.access(ledger, os.R_OK) else []
        for line in (line for line in lines if mention in line):
            try:
                entry = msgspec.convert(json.loads(line), _Entry)
            except (ValueError, msgspec.ValidationError):
                continue
            check_format(ledger, entry.format, FORMAT)
            yield entry


def holds_rows(content: bytes) -> bool:
    """Whether it is JSON Lines as wmplan writes them. A kill may have cut the last one short."""
    *lines, rest = content.split(b"\n")
    if not lines:
        return _ROW_START.startswith(rest[: len(_ROW_START)])
    return all(line.startswith(_ROW_START) for line in lines if line.strip()) and rest[:1] in (b"", b"{")


def owner(path: Path, kind: str | None = None) -> Owner:
    """`kind` is given for a file whose name the user chooses."""
    if not os.path.lexists(path):
        return Owner.NOBODY
    if path.is_symlink() or not path.is_file():
        return Owner.USER
    try:
        return _owner_of_file(path, kind or path.name)
    except FileNotFoundError:  # another process has just moved it
        return Owner.NOBODY
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None


def _owner_of_file(path: Path, kind: str) -> Owner:
    if kind.endswith(".jsonl"):  # a log changes with every row, so it is known by its rows
        return Owner.WMPLAN if holds_rows(path.read_bytes()) else Owner.USER
    # The file is read before the ledger, which by then has the entry of any process that replaced it.
    whole = digest(path)
    entries = list(_entries(path))
    if not entries:
        has_ledger = path.with_name(LEDGER).exists()
        return Owner.WMPLAN if recognises(path, kind, has_ledger) else Owner.USER
    kinds = {
        entry.kind
        for entry in entries
        if entry.sha256 == (whole if entry.head_bytes is None else digest(path, entry.head_bytes))
    }
    return Owner.WMPLAN if kind in kinds else Owner.OTHER_KIND if kinds else Owner.EDITED


def check(path: Path, kind: str | None = None) -> None:
    """Refuses unless wmplan may write to `path`. Call it before the work whose result goes there."""
    problems = {
        Owner.USER: "was not written by wmplan",
        Owner.EDITED: "has changed since wmplan wrote it",
        Owner.OTHER_KIND: "holds another kind of result",
    }
    if problem := problems.get(owner(path, kind)):
        raise InputError(
            f"{path} {problem}, and would be overwritten. Move or rename it, or choose another destination."
        )
