"""A folder of results: its files, its lock, and writes that a crash cannot leave half done.

No file that wmplan did not write is changed or deleted, and a later result never erases an earlier one.
"""

import csv
import errno
import io
import json
import tempfile
import tomllib
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from wmplan.core.errors import InputError, RunError
from wmplan.runs import ledger
from wmplan.runs.ledger import Owner
from wmplan.runs.migrations import check_format
from wmplan.runs.migrations.results import migrate

FORMAT = 1  # of every JSON and JSON Lines file in a run folder
CONFIG = "config.toml"
EARLIER = "earlier"  # holds a numbered folder for each superseded result
MAX_CLIPS = 3  # a typical episode and the two worst
# The files that a run writes when it is scored. They make up one result.
RUN_RESULT = (
    "summary.json",
    "episodes.csv",
    "paths.json",
    "dream.webp",
    "clips.json",
    *(f"clip-{index}.webp" for index in range(MAX_CLIPS)),
    "report.html",
)
_LOGS = ("metrics.jsonl", "timings.jsonl")
_ENVIRONMENT = "environment.json"
_LOCK = ".lock"
_RESULT_LOCK = f"{ledger.PREFIX}lock"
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


@contextmanager
def replacing(path: Path, kind: str | None = None, grows: bool = False) -> Iterator[Path]:
    """Yields a file to write, with the same suffix, which then takes the place of `path`.

    Every write comes through here, and is refused if `path` is a file that wmplan did not write. `kind` is
    for a file whose name the user chooses, and `grows` for one that is then appended to.
    """
    partial = path.with_name(f"{ledger.PREFIX}partial-{uuid.uuid4().hex}{path.suffix}")
    with writing(path):
        try:
            yield partial
            ledger.check(path, kind)
            ledger.record(path, partial, kind, grows)
            partial.replace(path)
        finally:
            with suppress(OSError):
                partial.unlink()


def write_bytes(path: Path, data: bytes, kind: str | None = None) -> None:
    with replacing(path, kind) as partial:
        partial.write_bytes(data)


def write_text(path: Path, text: str, kind: str | None = None) -> None:
    write_bytes(path, text.encode("utf-8"), kind)


def check_file(path: Path, kind: str) -> None:
    """For an output whose name the user chooses. Call it before the work."""
    ledger.check(path, kind)
    RunFolder(path.parent).writable()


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
        """The system frees the lock when a process is killed.

        With `results`, the folder is to hold a run: they are refused without a config, and so is any file
        of the user's that has the name of one of a run's.
        """
        if (self.path / _LOCK).is_file() and self.read_bytes(_LOCK):  # taking a lock empties its file
            ledger.check(self.path / _LOCK)
        lock = filelock.FileLock(self.writable().path / _LOCK, timeout=1)  # `in_use` holds it for a moment
        with writing(self.path):
            try:
                held = lock.acquire()
            except filelock.Timeout:
                raise InputError(
                    f"Another process is using {self.path}. Wait, or choose another --out."
                ) from None
        with held:
            if not self.config.exists() and (taken := [n for n in results if (self.path / n).exists()]):
                raise InputError(f"{self.path} holds {taken[0]} but no {CONFIG}. Choose another --out.")
            if results:
                self.check(*RUN_RESULT, *_LOGS)
            yield

    def in_use(self) -> bool:
        if self.read_bytes(_LOCK) != b"":  # absent, or not a lock
            return False
        try:
            with filelock.FileLock(self.path / _LOCK, blocking=False):
                return False
        except filelock.Timeout:
            return True

    def check(self, *names: str) -> None:
        """Refuses if one of `names` is taken by a file that wmplan did not write. Call it before the work."""
        for name in names:
            ledger.check(self.path / name)
        if (self.path / EARLIER).is_file():
            ledger.check(self.path / EARLIER)

    def check_holds_no_other_run(self, own: Sequence["RunFolder"] = ()) -> None:
        """Refuses another run's folder, whose report would show the result as its own."""
        if self.config.exists() and not any(self.path.samefile(folder.path) for folder in own):
            raise InputError(f"{self.path} is the folder of another run. Choose another --out.")

    def written(self, pattern: str) -> list[str]:
        """The names of the files that match the glob `pattern`, and that wmplan wrote."""
        return sorted(path.name for path in self.path.glob(pattern) if ledger.owner(path) is Owner.WMPLAN)

    def delete(self, *names: str) -> None:
        """Only what wmplan wrote is deleted. Not for results, which `new_result` keeps."""
        for path in (self.path / name for name in names):
            if ledger.owner(path) is Owner.WMPLAN:
                with writing(path):
                    path.unlink(missing_ok=True)

    def clear(self, pattern: str) -> None:
        """Deletes what wmplan wrote under the glob `pattern`, and the folder if that leaves it empty."""
        self.delete(*(path.name for path in self.path.glob(pattern)))
        left = list(self.path.glob("*"))
        if all(path.name.startswith(ledger.PREFIX) for path in left) and not self.path.is_symlink():
            with suppress(OSError):
                for path in left:
                    path.unlink()
                self.path.rmdir()

    @contextmanager
    def new_result(self, *names: str, kind: str | None = None) -> Iterator[None]:
        """Moves the files `names`, which make up one result, to earlier/<n>/. The block writes the new ones.

        Another process that brings a result to this folder waits for the block to end.
        """
        with self.results_locked():
            for name in names:
                ledger.check(self.path / name, kind)
            self.keep_earlier(*names, kind=kind)
            yield

    @contextmanager
    def results_locked(self) -> Iterator[None]:
        """A thread that holds this lock may take it again."""
        path = self.created().path.resolve() / _RESULT_LOCK
        lock = filelock.FileLock(path, mode=0o666, is_singleton=True)  # others may share the folder
        with writing(self.path):
            held = lock.acquire()
        with held:
            yield

    def keep_earlier(self, *names: str, kind: str | None = None) -> None:
        """Moves those of `names` that wmplan wrote, even if edited since, to a new earlier/<n>/."""
        owners = {name: ledger.owner(self.path / name, kind) for name in names}
        self._move_to_earlier([name for name in names if owners[name] in (Owner.WMPLAN, Owner.EDITED)])

    def _move_to_earlier(self, names: Sequence[str]) -> None:
        if not names:
            return
        with self.results_locked(), writing(self.path / EARLIER):
            taken = [int(path.name) for path in self.path.glob(f"{EARLIER}/*") if path.name.isdecimal()]
            kept = self.path / EARLIER / str(max(taken, default=0) + 1)
            for name in names:
                (kept / name).parent.mkdir(parents=True, exist_ok=True)
                (self.path / name).rename(kept / name)

    def earlier(self, name: str) -> list["RunFolder"]:
        """The folders under earlier/ that hold a file `name`, newest first."""
        paths = [
            path.parent for path in self.path.glob(f"{EARLIER}/*/{name}") if path.parent.name.isdecimal()
        ]
        return [RunFolder(path) for path in sorted(paths, key=lambda path: int(path.name), reverse=True)]

    def write_start(self, config: str, starts: Sequence[Mapping[str, object]]) -> None:
        """Writes config.toml, unless it has these settings already, and environment.json.

        A run that has begun needs both, so an edited or damaged one is moved to earlier/ and not refused.
        """
        texts = {CONFIG: config, _ENVIRONMENT: _as_json({"format": FORMAT, "starts": starts})}
        stored = self.read_bytes(CONFIG)
        if stored and tomllib.loads(stored.decode("utf-8-sig")) == tomllib.loads(config):
            del texts[CONFIG]
        has_started = ledger.owner(self.path / _ENVIRONMENT) in (Owner.WMPLAN, Owner.EDITED)
        if not has_started and not any(self.checkpoints.glob("*/sha256.json")):
            self.check(*texts)
        for name, text in texts.items():
            with replacing(self.path / name) as partial:
                partial.write_bytes(text.encode("utf-8"))
                if ledger.owner(self.path / name) not in (Owner.NOBODY, Owner.WMPLAN):
                    self._move_to_earlier([name])

    def write_json(self, name: str, content: Mapping[str, object]) -> None:
        write_text(self.path / name, _as_json(content))

    def write_lines(self, name: str, rows: Sequence[Mapping[str, object]], append: bool = False) -> None:
        text = "".join(json.dumps({"format": FORMAT, **row}, allow_nan=False) + "\n" for row in rows)
        path = self.path / name
        if append and self._is_log(path):
            with writing(path), path.open("a", encoding="utf-8") as file:
                file.write(text)
        else:
            write_text(path, text)

    def _is_log(self, path: Path) -> bool:
        """Only its first row is looked at, so that a row costs the same however long the log is."""
        if not path.is_file():
            return False
        with writing(path), path.open("rb") as file:
            return ledger.holds_rows(file.readline())

    def write_csv(self, name: str, rows: Sequence[Mapping[str, object]]) -> None:
        write_text(self.path / name, as_csv(rows))

    def read_bytes(self, name: str) -> bytes | None:
        path = self.path / name
        try:
            return path.read_bytes() if path.exists() else None
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None

    def read_json(self, name: str) -> Any:
        """In today's form, or None if the file is absent. The caller knows which type of record it holds."""
        data = self.read_bytes(name)
        return None if data is None else _parse(self.path / name, data)

    def read_lines(self, name: str) -> list[Any]:
        lines = (self.read_bytes(name) or b"").splitlines(keepends=True)
        # A run that was killed may have left half a line.
        return [_parse(self.path / name, line) for line in lines if line.endswith(b"\n") and line.strip()]

    def ends_in_half_a_line(self, name: str) -> bool:
        return bool((self.read_bytes(name) or b"").rpartition(b"\n")[2].strip())


def as_csv(rows: Sequence[Mapping[str, object]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list({key: None for row in rows for key in row}), lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: as_cell(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def _as_json(content: Mapping[str, object]) -> str:
    return json.dumps(content, indent=1, allow_nan=False) + "\n"


def _parse(path: Path, data: bytes) -> Any:
    try:
        content = json.loads(data)
        check_format(path, content.get("format") if isinstance(content, dict) else None, FORMAT)
        migrate(path.name, content)
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{path} is damaged: the entry {error} is missing.") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
    return content


def as_cell(value: Any) -> Any:
    """Keeps a spreadsheet from running text as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
