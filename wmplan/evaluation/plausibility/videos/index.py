"""Reads a folder's metadata.csv, in the layout of IntPhys 2, and a CSV of each clip's surprise."""

import re
import unicodedata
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


def _folded(cell: str) -> str:
    """Neither case nor the encoding of an accent tells two cameras apart."""
    return unicodedata.normalize("NFKC", cell).casefold()


def _twins(possible: list[CsvRow], impossible: list[CsvRow], where: str) -> list[tuple[CsvRow, CsvRow]]:
    """Pairs the renderings of one event by the columns that tell them apart, and never by their order."""
    if len(possible) != len(impossible):
        raise InputError(f"{where} has {len(possible)} possible and {len(impossible)} impossible clips.")

    def cells(rows: list[CsvRow], column: str) -> list[str]:
        return sorted(_folded(row.cells[column]) for row in rows)

    cameras = [cells(rows, "camera") for rows in (possible, impossible) if "camera" in rows[0].cells]
    if cameras and all(map(any, cameras)) and cameras[0] != cameras[1]:
        raise InputError(
            f"{where} has possible clips from the cameras {cameras[0]} and impossible ones from "
            f"{cameras[1]}. The clips of a pair must have one camera."
        )
    # Match twins on the columns that take the same values among possible and impossible clips.
    shared = [column for column in possible[0].cells if cells(possible, column) == cells(impossible, column)]
    one, other = (
        {tuple(_folded(row.cells[column]) for column in shared): row for row in rows}
        for rows in (possible, impossible)
    )
    if len(one) < len(possible) or one.keys() != other.keys():
        raise InputError(
            f"{where} has {len(possible)} possible and {len(impossible)} impossible clips, and the columns "
            "do not say which belong together. Add a column, such as camera, with one value for each pair, "
            "or number the pairs in type: 1_Possible, 1_Impossible, 2_Possible and so on."
        )
    return [(one[key], other[key]) for key in sorted(one)]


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
    for (own_scene, number), both in sorted(sides.items()):
        where = f"{path}: pair {number or 1} of scene {own_scene}"
        for possible, impossible in _twins(both[""], both["im"], where):
            groups = {column: impossible.text(column) for column in GROUPS if impossible.cells.get(column)}
            one, other = _video(folder, possible, name), _video(folder, impossible, name)
            pairs.append(VideoPair(one, other, own_scene, groups))
    return Index(pairs, 1 if "format" in rows[0].cells else _INTPHYS_FRAME_STEP)


def surprise_rows(found: dict[str, Surprise]) -> list[dict[str, object]]:
    """As `read_surprises` reads them."""
    columns = ("surprise", "mean_surprise", "frame_difference")
    return [
        {"format": FORMAT, "name": name, **dict(zip(columns, values, strict=True))}
        for name, values in found.items()
    ]


def read_surprises(path: Path, index: Index) -> dict[str, Surprise]:
    """By clip. A column `plausibility` may stand for `surprise`, with the other sign."""
    rows = read_rows(path, read_text(path))
    name, value = _column(path, rows[0], *_NAMES), _column(path, rows[0], "surprise", "plausibility")
    known = {video.name for pair in index.pairs for video in pair[:2]}
    found = dict[str, Surprise]()
    for row in rows:
        if (clip := _stem(row.text(name))) not in known or clip in found:
            raise row.error(name, f"a clip of {INDEX}, named once")
        mean, control = (
            row.number(x) if row.cells.get(x) else None for x in ("mean_surprise", "frame_difference")
        )
        found[clip] = Surprise(row.number(value) * (1 if value == "surprise" else -1), mean, control)
    return found
