"""`wmplan video`: generated clips from any model, against their references."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wmplan.config.loading import from_table
from wmplan.config.overrides import Overrides, nested
from wmplan.core import progress
from wmplan.core.errors import InputError
from wmplan.core.objects import accepting_objects
from wmplan.core.tables import convert, merge
from wmplan.evaluation.video import files, scores
from wmplan.evaluation.video.clip import Pair
from wmplan.evaluation.video.options import VideoConfig
from wmplan.report.page import write_report
from wmplan.runs.folder import FORMAT, RunFolder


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
) -> dict[str, Any]:
    """Clips are matched by name. `alternatives` hold clips from the same starts under other actions."""
    started, table = time.monotonic(), nested(overrides)
    for key in table.keys() - {"video"}:
        raise InputError(f"Only keys of [video] apply here, such as video.size=224, and not {key!r}.")
    config = convert(
        from_table(merge(table, {"video": {"backbone": backbone}} if backbone else {})).axes["video"],
        VideoConfig,
    )
    folder = RunFolder(out or "runs/video")
    if folder.config.exists():
        raise InputError(f"{folder.path} is the folder of a run. Choose another --out.")
    paths = files.matched([Path(path) for path in (generated, reference, *alternatives)])
    clips = ((name, [files.read_clip(path) for path in own]) for name, own in paths.items())
    with folder.locked(results=()), progress.bar("Scoring clips", len(paths), quiet) as advance:
        result: dict[str, Any] = scores.score(
            (Pair(name, x[0], x[1], x[2:]) for name, x in clips), config, advance
        )
        about: dict[str, Any] = {
            "format": FORMAT,
            "folder": str(folder.path),
            "generated": str(generated),
            "reference": str(reference),
        }
        result = about | result | {"wall_seconds": time.monotonic() - started}
        names = [name for name in scores.METRICS if any(name in clip["values"] for clip in result["by_clip"])]
        folder.write_csv(
            "clips.csv",
            [
                {"name": c["name"], "id": c["id"]} | {n: c["values"].get(n) for n in names}
                for c in result["by_clip"]
            ],
        )
        folder.write_json("video.json", result)
        return result | {"report": str(write_report([folder.path]))}
