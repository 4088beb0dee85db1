"""Recognises the files of versions that kept no ledger, by their content or by the result that lists them.

These rules describe what was released, so a new kind of file needs none.
"""

import json
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

Rule = Callable[[Path], bool]
_HEAD_BYTES = 4096


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _record(path: Path) -> dict[str, Any]:
    content = json.loads(path.read_bytes())
    return content if isinstance(content, dict) and "format" in content else {}


def _has_keys(*keys: str) -> Rule:
    return lambda path: _record(path).keys() >= set(keys)


def _starts_with(text: bytes) -> Rule:
    return lambda path: _head(path).startswith(text)


def _has_title(title: bytes) -> Rule:
    return lambda path: _head(path).startswith(b"<!doctype html>") and b"\n<title>" + title in _head(path)


def _table_of(result: str, header: bytes) -> Rule:
    return lambda path: _head(path).startswith(header) and recognises(path.with_name(result), result)


def _is_episode_table(path: Path) -> bool:
    """A run without an env has one with no columns."""
    is_table = _head(path) == b"\n" or _head(path).startswith(b"agent,episode,seed,")
    return is_table and path.with_name("checkpoints").is_dir()


def _is_clip(path: Path) -> bool:
    index = int(path.stem.removeprefix("clip-"))
    return bool(_record(path.with_name("clips.json"))["clips"][index]["video"])


def _is_dream(path: Path) -> bool:
    return _head(path)[8:12] == b"WEBP" and _record(path.with_name("paths.json"))["panels"] == []


def _is_journal_entry(path: Path) -> bool:
    with zipfile.ZipFile(path) as arrays:
        return set(arrays.namelist()) >= {"format.npy", "actions.npy", "env_steps.npy"}


def _is_board(path: Path) -> bool:
    return all(tag in _head(path) for tag in (b"env_steps", b"updates"))


def _is_imagined_clip(path: Path) -> bool:
    """In clips/generated/ or clips/reference/, below a result that has the video axis."""
    results = [path.parents[2] / name for name in ("summary.json", "evaluation.json")]
    records = [_record(result) for result in results if result.is_file()]
    return zipfile.is_zipfile(path) and any("video" in record.get("axes", record) for record in records)


def _is_pair_video(path: Path) -> bool:
    index = path.parents[1] / "metadata.csv"
    return recognises(index, index.name) and path.name.encode() in index.read_bytes()


def _is_exported(path: Path) -> bool:
    return recognises(path.with_name("scores.csv"), "scores.csv")


def _is_sweep_error(path: Path) -> bool:
    runs = _record(path.parents[2] / "sweep.json")["runs"]
    return any(run["name"] == path.parent.name for run in runs)


# By a pattern for the kind of file, which is its name unless the user chooses that.
_RULES: dict[str, Rule] = {
    r"summary\.json": _has_keys("env", "seed", "wall_seconds"),
    r"environment\.json": _has_keys("starts"),
    r"paths\.json": _has_keys("panels"),
    r"clips\.json": _has_keys("note", "clips"),
    r"evaluation\.json": _has_keys("of", "axes"),
    r"compare\.json": _has_keys("utility", "paired"),
    r"video\.json": _has_keys("generated", "by_clip"),
    r"surprise\.json": _has_keys("scorer", "pairs_in_index"),
    r"study\.json": _has_keys("trajectories", "models"),
    r"[0-9a-f]{16}\.json": _has_keys("utility", "cheap"),
    r"monitor\.json": _has_keys("files", "traces"),
    r"saved monitor": _has_keys("channels", "actions", "arrays"),
    r"sweep\.json": _has_keys("runs", "done", "waiting"),
    r"slurm\.json": _has_keys("jobs"),
    r"report\.html": _has_title(b"wmplan: "),
    r"rating page": _has_title(b"Rate these clips"),
    r"episodes\.csv": _is_episode_table,
    r"compare\.csv": _table_of("compare.json", b"agent,run_seed,episode,"),
    r"clips\.csv": _table_of("video.json", b"name,id"),
    r"leaderboard\.csv": _table_of("study.json", b"model,"),
    r"surprise\.csv": _starts_with(b"format,name,surprise,"),
    r"metadata\.csv": _starts_with(b"format,SceneIndex,name,"),
    r".*\.rows\.csv": _starts_with(b"row,time,label,alarm,score,surprise,"),
    r"(curves|scores|references|iqm|profiles)\.csv": _starts_with(b"format,"),
    r"clip-\d\.webp": _is_clip,
    r"dream\.webp": _is_dream,
    r"\d+\.npz": _is_journal_entry,
    r"c[0-9a-f]{16}\.(mp4|mkv)": _is_pair_video,
}
# A file of the user's could pass these, so they hold only in a folder that has no ledger yet.
_WEAK_RULES: dict[str, Rule] = {
    r"tables\.(tex|md)|\w+-(env_steps|wall_clock|\d+)\.(png|pdf)": _is_exported,
    r"events\.out\.tfevents\..*": _is_board,
    r"episode-\d+\.npz": _is_imagined_clip,
    r"error\.txt": _is_sweep_error,
}


def recognises(path: Path, kind: str, has_ledger: bool = False) -> bool:
    known = _RULES if has_ledger else _RULES | _WEAK_RULES
    rules = [rule for pattern, rule in known.items() if re.fullmatch(pattern, kind)]
    try:
        return any(rule(path.absolute()) for rule in rules)
    except (OSError, ValueError, LookupError, TypeError, RecursionError, zipfile.BadZipFile):
        return False  # it, or the result that would list it, is not as wmplan writes it
