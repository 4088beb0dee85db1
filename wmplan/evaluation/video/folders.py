"""`wmplan video`: generated clips from any model, against their references."""

import time
from collections.abc import Sequence
from pathlib import Path

from wmplan.config.loading import from_table
from wmplan.config.overrides import Overrides, nested
from wmplan.core import progress
from wmplan.core.errors import InputError
from wmplan.core.objects import accepting_objects
from wmplan.core.tables import convert, merge
from wmplan.evaluation.video import files, scores
from wmplan.evaluation.video.clip import Pair
from wmplan.evaluation.video.options import VideoConfig
from wmplan.evaluation.video.results import ClipScores, FolderScores
from wmplan.evaluation.video.synchronise import Rates
from wmplan.report.page import write_report
from wmplan.runs.folder import FORMAT, RunFolder

_RESULT = ("video.json", "clips.csv")


@accepting_objects()
def video(
    generated: str | Path,
    reference: str | Path,
    backbone: str | None = None,
    overrides: Overrides = (),
    *,
    alternatives: Sequence[str | Path] = (),
    out: str | Path | None = None,
    quiet: bool = False,
    generated_fps: float | None = None,
    reference_fps: float | None = None,
) -> FolderScores:
    """Scores a folder of any model's clips against a folder of real ones.

    Clips are matched by name. `alternatives` hold clips from the same starts under other actions.
    Frames are compared at equal times. `generated_fps` and `reference_fps` overrule the rates in the files.
    """
    rates = Rates(generated_fps, reference_fps)
    if not all(rate is None or 0.001 <= rate <= 100_000 for rate in rates):
        raise InputError("--generated-fps and --reference-fps must be from 0.001 to 100,000.")
    started, table = time.monotonic(), nested(overrides)
    for key in table.keys() - {"video"}:
        raise InputError(f"Only keys of [video] apply here, such as video.size=224, and not {key!r}.")
    table = merge(table, {"video": {"backbone": backbone}} if backbone else {})
    config = convert(from_table(table).axes["video"], VideoConfig)
    folder = RunFolder(out or "runs/video")
    if folder.config.exists():
        raise InputError(f"{folder.path} is the folder of a run. Choose another --out.")
    paths = files.matched([Path(path) for path in (generated, reference, *alternatives)])
    folder.writable().check(*_RESULT, "report.html")
    files.check_comparable(paths, rates)
    with folder.locked(results=()), progress.bar("Scoring clips", len(paths), quiet) as advance:
        result: FolderScores = {
            "format": FORMAT,
            "folder": str(folder.path),
            "generated": str(generated),
            "reference": str(reference),
            **scores.score((_read_pair(*item) for item in paths.items()), config, advance, rates),
            "wall_seconds": time.monotonic() - started,
        }
        with folder.new_result(*_RESULT):
            folder.write_csv("clips.csv", _csv_rows(result["by_clip"]))
            folder.write_json("video.json", result)
        result["report"] = str(write_report([folder.path]))
    return result


def _read_pair(name: str, paths: list[Path]) -> Pair:
    generated, reference, *alternatives = map(files.read_clip, paths)
    return Pair(name, generated, reference, alternatives)


def _csv_rows(clips: list[ClipScores]) -> list[dict[str, object]]:
    names = [name for name in scores.METRICS if any(name in clip["values"] for clip in clips)]
    return [
        {"name": clip["name"], "id": clip["id"], **{name: clip["values"].get(name) for name in names}}
        for clip in clips
    ]
