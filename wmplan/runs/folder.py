"""The run folder: its files, its lock, and writes that a crash cannot leave half done."""

import csv
import errno
import io
import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from wmplan.core.errors import InputError, RunError

FORMAT = 1  # of every JSON and JSON Lines file in a run folder
CONFIG = "config.toml"
_LOCK = ".lock"
_RESULTS = ("summary.json", "metrics.jsonl", "episodes.csv", "report.html", "checkpoints")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = ": free some space and run the same command again" if error.errno in _NO_ROOM else ""
        raise RunError(
            f"Cannot write {path}: {error.strerror or error}. What was saved is intact{advice}."
        ) from None


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode("utf-8"))


def write_bytes(path: Path, data: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    with writing(path):
        try:
            partial.write_bytes(data)
            partial.replace(path)
        finally:
            with suppress(OSError):
                partial.unlink()


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.config = self.path / CONFIG
        self.checkpoints = self.path / "checkpoints"

    @classmethod
    def existing(cls, path: str | Path) -> "RunFolder":
        folder = cls(path)
        if not folder.config.is_file():
            raise InputError(f"{path} is not a run folder: it has no {CONFIG}. `wmplan run` makes one.")
        return folder

    def created(self) -> "RunFolder":
        with self._refusing(f"Cannot use {self.path} as a folder"):
            self.path.mkdir(parents=True, exist_ok=True)
        return self

    def writable(self) -> "RunFolder":
        """Creates the folder and tries a write. Call it before any work whose results go here."""
        self.created()
        # Permission bits do not reveal a read-only mount, an access list or a full disk.
        with self._refusing(f"Cannot write to {self.path}"), tempfile.TemporaryFile(dir=self.path) as probe:
            probe.write(b"0")
        return self

    @contextmanager
    def _refusing(self, problem: str) -> Iterator[None]:
        with writing(self.path):
            try:
                yield
            except OSError as error:
                if error.errno in _NO_ROOM:
                    raise
                raise InputError(
                    f"{problem}: {error.strerror or error}. Choose another folder with --out."
                ) from None

    @contextmanager
    def locked(self, results: Sequence[str] = _RESULTS) -> Iterator[None]:
        """The system frees the lock when a process is killed. `results` without a config are refused."""
        lock = filelock.FileLock(self.writable().path / _LOCK, timeout=1)  # `in_use` holds it for a moment
        with writing(self.path):
            try:
                lock.acquire()
            except filelock.Timeout:
                raise InputError(
                    f"Another process is using {self.path}. Wait, or choose another --out."
                ) from None
        try:
            if not self.config.exists() and (taken := [n for n in results if (self.path / n).exists()]):
                raise InputError(f"{self.path} holds {taken[0]} but no {CONFIG}. Choose another --out.")
            yield
        finally:
            lock.release()

    def in_use(self) -> bool:
        if not (self.path / _LOCK).exists():
            return False
        try:
            with filelock.FileLock(self.path / _LOCK, blocking=False):
                return False
        except filelock.Timeout:
            return True

    def write_json(self, name: str, content: Mapping[str, object]) -> None:
        write_text(self.path / name, json.dumps(content, indent=1, allow_nan=False) + "\n")

    def write_lines(self, name: str, rows: Sequence[Mapping[str, object]], append: bool = False) -> None:
        text = "".join(json.dumps({"format": FORMAT, **row}, allow_nan=False) + "\n" for row in rows)
        if append:
            with writing(self.path / name), (self.path / name).open("a", encoding="utf-8") as file:
                file.write(text)
        else:
            write_text(self.path / name, text)

    def write_csv(self, name: str, rows: Sequence[Mapping[str, object]]) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, list({key: None for row in rows for key in row}), lineterminator="\n")
        writer.writeheader()
        writer.writerows({key: as_cell(value) for key, value in row.items()} for row in rows)
        write_text(self.path / name, text.getvalue())

    def read_bytes(self, name: str) -> bytes | None:
        path = self.path / name
        try:
            return path.read_bytes() if path.exists() else None
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None

    def read_json(self, name: str) -> Any:
        """None if the file is absent. The caller knows which type of record it holds."""
        data = self.read_bytes(name)
        return None if data is None else _parse(self.path / name, data)

    def read_lines(self, name: str) -> list[Any]:
        lines = (self.read_bytes(name) or b"").splitlines(keepends=True)
        # A run that was killed may have left half a line.
        return [_parse(self.path / name, line) for line in lines if line.endswith(b"\n") and line.strip()]

    def ends_in_half_a_line(self, name: str) -> bool:
        return bool((self.read_bytes(name) or b"").rpartition(b"\n")[2].strip())


def _parse(path: Path, data: bytes) -> Any:
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
    check_format(path, content.get("format") if isinstance(content, dict) else None, FORMAT)
    return content


def check_format(path: Path, found: Any, supported: int) -> None:
    if found != supported:
        raise InputError(
            f"{path} has format {found!r}; this wmplan reads {supported}. A newer one may read it."
        )


def as_cell(value: Any) -> Any:
    """Keeps a spreadsheet from running text as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
