"""Reads a folder's metadata.csv, in the layout of IntPhys 2, and a CSV of each clip's surprise."""

import re
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from wmplan.core.errors import InputError
from wmplan.report.aggregate.csv_rows import CsvRow, read_rows, read_text

INDEX, VIDEOS, FORMAT = "metadata.csv", "Videos", 1
GROUPS = ("condition", "difficulty", "camera")  # the columns by which scores are broken down
_NAMES = ("name", "filename", "file_name", "clip", "video")
_INTPHYS_FRAME_STEP = 10  # of its 60 frames a second, as in its own evaluation


class Video(NamedTuple):
    name: str
    path: Path


class VideoPair(NamedTuple):
    possible: Video
    impossible: Video
    scene: str
    groups: dict[str, str]


class Index(NamedTuple):
    pairs: list[VideoPair]
    frame_step: int  # the default for a scorer


class Surprise(NamedTuple):
    peak: float
    mean: float | None = None
    control: float | None = None  # the largest difference between two frames


def _column(path: Path, row: CsvRow, *names: str) -> str:
    if not (found := [name for name in names if name in row.cells]):
        raise InputError(
            f"{path} has no column {' or '.join(map(repr, names))}. It has {list(row.cells)[:20]}."
        )
    return found[0]


def _stem(cell: str) -> str:
    return re.sub(r"\.(mp4|mkv|avi|mov|webm)$", "", cell.replace("\\", "/").rpartition("/")[2], flags=re.I)


def _video(folder: Path, row: CsvRow, column: str) -> Video:
    name = _stem(row.text(column))
    file = PurePosixPath(row.cells.get("file_name", "").replace("\\", "/") or f"{name}.mp4")
    if file.is_absolute() or ".." in file.parts:
        raise row.error("file_name", "a path inside the folder")
    inside = len(file.parts) > 1 or (folder / file).exists()
    return Video(name, folder / file if inside else folder / VIDEOS / file)


def read_index(folder: Path) -> Index:
    if not (path := folder / INDEX).is_file():
        splits = [str(found.parent) for found in sorted(folder.glob(f"*/{INDEX}"))]
        hint = (
            f"Name one split: {', '.join(splits[:5])}." if splits else "`wmplan pairs` writes such a folder."
        )
        raise InputError(f"{folder} has no {INDEX}. {hint}")
    rows = read_rows(path, read_text(path))
    if "format" in rows[0].cells and rows[0].integer("format") != FORMAT:
        raise rows[0].error("format", f"{FORMAT} for this wmplan. A newer one may read it")
    name, scene, kind = (_column(path, rows[0], *names) for names in (_NAMES, ["sceneindex"], ["type"]))
    # A scene may be rendered several times, so each side of a pair is a list.
    sides: dict[tuple[str, str], dict[str, list[CsvRow]]] = defaultdict(lambda: {"": [], "im": []})
    seen = set[str]()
    for row in rows:
        if not (match := re.fullmatch(r"(?:(\d+)_)?(im)?possible", row.cells[kind].lower())):
            raise row.error(kind, "like 1_Possible or 1_Impossible")
        if (stem := _stem(row.text(name))) in seen:
            raise row.error(name, "the name of one clip only")
        seen.add(stem)
        sides[row.text(scene), match[1] or ""][match[2] or ""].append(row)
    pairs = []
    for (own_scene, number), both in sides.items():
        if len(both[""]) != len(both["im"]):
            counts = f"{len(both[''])} possible and {len(both['im'])} impossible clips"
            raise InputError(f"{path}: pair {number or 1} of scene {own_scene} has {counts}.")
        for possible, impossible in zip(both[""], both["im"], strict=True):
            groups = {column: impossible.text(column) for column in GROUPS if impossible.cells.get(column)}
            one, other = _video(folder, possible, name), _video(folder, impossible, name)
            pairs.append(VideoPair(one, other, own_scene, groups))
    return Index(pairs, 1 if "format" in rows[0].cells else _INTPHYS_FRAME_STEP)


def read_surprises(path: Path, index: Index) -> dict[str, Surprise]:
    """By clip. A column `plausibility` may stand for `surprise`, with the other sign."""
    rows = read_rows(path, read_text(path))
    name, value = _column(path, rows[0], *_NAMES), _column(path, rows[0], "surprise", "plausibility")
    known, found = {video.name for pair in index.pairs for video in pair[:2]}, dict[str, Surprise]()
    for row in rows:
        if (clip := _stem(row.text(name))) not in known or clip in found:
            raise row.error(name, f"a clip of {INDEX}, named once")
        mean, control = (
            row.number(x) if row.cells.get(x) else None for x in ("mean_surprise", "frame_difference")
        )
        found[clip] = Surprise(row.number(value) * (1 if value == "surprise" else -1), mean, control)
    return found
