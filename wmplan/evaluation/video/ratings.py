"""`wmplan rate` and `wmplan agreement`: a blind rating page, and how its ratings agree with the metrics."""

import base64
import io
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from wmplan import metrics
from wmplan.core import progress
from wmplan.core.errors import InputError
from wmplan.core.extras import require_extra
from wmplan.data.logs.options import LogOptions
from wmplan.data.logs.source import Source, position
from wmplan.evaluation.video import files
from wmplan.evaluation.video.clip import Clip, resized
from wmplan.evaluation.video.results import Agreement, RatingCorrelation, RatingPage, VideoScores, measured
from wmplan.report.page import render
from wmplan.report.stored import reading
from wmplan.runs.folder import FORMAT, RunFolder, check_file, write_text

MAX_RATED, _SIDE, _FRAME_MS = 500, 256, 125
_PAGE = "rating page"  # its kind of file
Paths = str | Path | Sequence[str | Path]


def _listed(paths: Paths) -> list[Path]:
    return [Path(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]


def rate(folders: Paths, out: str | Path = "rate.html") -> RatingPage:
    """Writes a blind, shuffled page on which people rate clips.

    The page holds no name of a file or folder. It identifies each clip by a digest of its pixels.
    """
    paths = [path for folder in _listed(folders) for path in files.clips_in(folder).values()]
    if not 0 < len(paths) <= MAX_RATED:
        raise InputError(f"A rating page takes 1 to {MAX_RATED} clips, and these are {len(paths):,}.")
    page = Path(out)
    check_file(page, _PAGE)
    clips = {clip.id: _as_base64_webp(clip) for clip in map(files.read_clip, paths)}
    html = render("rating.html", clips=sorted(clips.items()))
    with RunFolder(page.parent).new_result(page.name, kind=_PAGE):
        write_text(page, html, _PAGE)
    return {"page": str(out), "clips": len(clips)}


def _as_base64_webp(clip: Clip) -> str:
    height, width = clip.frames.shape[1:3]
    scale = min(_SIDE / max(height, width), 1)
    frames = resized(clip.frames, max(round(scale * height), 1), max(round(scale * width), 1))
    (first, *rest), data = map(Image.fromarray, frames), io.BytesIO()
    first.save(
        data, "webp", append_images=rest, save_all=True, duration=_FRAME_MS, lossless=scale == 1, quality=90
    )
    return base64.b64encode(data.getvalue()).decode()


def _read_ratings(path: Path) -> dict[str, float]:
    require_extra("video", "Reading ratings", "pandas", "pyarrow")
    from wmplan.data.logs import layout, numbers

    source, found = Source(path, LogOptions()), dict[str, float]()
    table = layout.find_layout(source)
    clip, rating = (position(path, table.names, name) for name in ("clip", "rating"))
    mark = numbers.decimal_mark(source, (("rating", row[rating]) for row in table.head if rating < len(row)))
    for chunk in layout.chunks(source, table, [clip], mark):
        values = numbers.as_numbers(source, "rating", chunk[rating], mark)
        for row, name, value in zip(chunk.index, chunk[clip].str.lower(), values, strict=True):
            if np.isnan(value):
                continue
            if not 1 <= value <= 5:
                raise source.error(f"a rating is from 1 to 5, not {value:g}.", "rating", row)
            if found.setdefault(name, value) != value:
                raise source.error("this clip has two ratings. Give each rater a file.", "clip", row)
    for warning in table.warnings:
        progress.notice(f"Warning: {warning}")
    return found


def _read_scores(folder: RunFolder) -> VideoScores:
    saved = folder.read_json("video.json")
    saved = saved or (folder.read_json("evaluation.json") or {}).get("axes", {}).get("video")
    if not saved or "by_clip" not in saved:
        raise InputError(f"{folder.path} holds no video scores. `wmplan video` makes them.")
    return saved


def agreement(results: Paths, ratings: Paths) -> Agreement:
    """Correlates each clip's mean rating with its metrics. `results` are folders that hold video scores."""
    scored: dict[str, dict[str, float]] = {}
    backbones: dict[str, str] = {}
    for folder in map(RunFolder, _listed(results)):
        with reading(folder):
            saved = _read_scores(folder)
            for name, figure in measured(saved).items():
                if backbones.setdefault(name, figure["backbone"]) != figure["backbone"]:
                    raise InputError(
                        f"{folder.path} measured {name} with another backbone than the folders before it."
                    )
            scored |= {clip["id"]: clip["values"] for clip in saved["by_clip"]}
    given = defaultdict(list)
    for path in (paths := list(dict.fromkeys(_listed(ratings)))):
        for name, value in _read_ratings(path).items():
            given[name].append(value)
    means = {name: float(np.mean(given[name])) for name in scored if name in given}
    if len(means) < 3:
        raise InputError(f"{len(means)} rated clip(s) are among the scored ones, and a correlation needs 3.")
    correlations = {}
    for metric, backbone in backbones.items():
        if pairs := [(scored[name][metric], mean) for name, mean in means.items() if metric in scored[name]]:
            x, y = zip(*pairs, strict=True)
            pearson, spearman = metrics.pearson(x, y), metrics.spearman(x, y)
            correlations[metric] = RatingCorrelation(
                clips=len(pairs), backbone=backbone, pearson=pearson, spearman=spearman
            )
    return {
        "format": FORMAT,
        "raters": len(paths),
        "clips": len(means),
        "rated_but_not_scored": len(given) - len(means),
        "correlations": correlations,
    }
