"""`wmplan surprise`: any model's surprise at the clips of an index, as pair accuracy and AUROC."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from wmplan import metrics
from wmplan.core.errors import InputError
from wmplan.core.objects import accepting_objects, name_of
from wmplan.evaluation.plausibility.videos.index import (
    GROUPS,
    Surprise,
    VideoPair,
    read_index,
    read_surprises,
    surprise_rows,
)
from wmplan.evaluation.plausibility.videos.results import GroupScores, SurpriseScores
from wmplan.metrics.physics import VoeScores
from wmplan.report.page import write_report
from wmplan.runs.folder import FORMAT, RunFolder

_MAX_GROUPS = 50  # values of one column
_JSON = "surprise.json"
_CSV = "surprise.csv"


@accepting_objects()
def surprise(
    clips: str | Path,
    scores: str | Path | None = None,
    scorer: str | Callable[[np.ndarray], Any] | None = None,
    *,
    window: int = 48,
    context: int = 12,
    stride: int = 2,
    frame_step: int | None = None,
    minutes: float | None = None,
    out: str | Path | None = None,
    quiet: bool = False,
) -> SurpriseScores:
    """Scores a folder that `pairs` wrote, or a split of IntPhys 2, from a CSV of `scores` or with a `scorer`.

    A scorer is "vjepa2", "difference", or a function from frames [t, height, width, 3] to surprises.
    """
    started = time.monotonic()
    index = read_index(Path(clips))
    folder = RunFolder(out or "runs/surprise")
    if (scores is None) == (scorer is None):
        raise InputError("Give either --scores FILE or --scorer NAME.")
    if (frame_step is not None and frame_step < 1) or (minutes is not None and not minutes > 0):
        raise InputError("--frame-step must be at least 1, and --minutes above 0.")
    if folder.config.exists():
        raise InputError(f"{folder.path} is the folder of a run. Choose another --out.")
    names = _result_names(folder, scores)
    folder.check(*names, "report.html")
    found = {} if scores is None else read_surprises(Path(scores), index)
    with folder.locked(results=()):
        label = str(scores)
        if scorer is not None:
            from wmplan.evaluation.plausibility.videos import scoring  # needs the extra

            made = scoring.make_scorer(
                scorer if isinstance(scorer, str) else name_of(scorer), window, context, stride
            )
            step = frame_step or index.frame_step
            found = scoring.score_videos(made, index, step, minutes or math.inf, folder, quiet)
            label = made.name + f", on every {step}th frame" * (step > 1)
        if not (
            scored := [x for x in index.pairs if x.possible.name in found and x.impossible.name in found]
        ):
            raise InputError(f"{scores} has no pair of which it scores both clips.")
        groups = {}
        for column in GROUPS:
            values = dict.fromkeys(pair.groups[column] for pair in scored if column in pair.groups)
            if 0 < len(values) <= _MAX_GROUPS:
                groups[column] = {
                    value: _scores([x for x in scored if x.groups.get(column) == value], found)
                    for value in values
                }
        partial = f"Only {len(scored):,} of the {len(index.pairs):,} pairs have both clips scored."
        result: SurpriseScores = {
            "format": FORMAT,
            "folder": str(folder.path),
            "clips": str(clips),
            "scorer": label,
            "pairs_in_index": len(index.pairs),
            "all": _scores(scored, found),
            "groups": groups,
            "warnings": [partial] * (len(scored) < len(index.pairs)),
            "wall_seconds": time.monotonic() - started,
        }
        with folder.new_result(*names):
            if scorer is not None:
                folder.write_csv(_CSV, surprise_rows(found))
            folder.write_json(_JSON, result)
        result["report"] = str(write_report([folder.path]))
    return result


def _result_names(folder: RunFolder, scores: str | Path | None) -> list[str]:
    """The files that make way for this result. A scorer's CSV moves too, unless it is the input."""
    if scores is None:
        return [_JSON, _CSV]
    is_input = Path(scores).resolve() == (folder.path / _CSV).resolve()
    return [_JSON] if is_input else [_JSON, *folder.written(_CSV)]


def _scores(pairs: list[VideoPair], found: dict[str, Surprise]) -> GroupScores:
    values = np.array([[found[video.name] for video in pair[:2]] for pair in pairs], float).T  # [3 2 n]
    scenes = [pair.scene for pair in pairs]

    def if_given(both: np.ndarray) -> VoeScores | None:
        return None if np.isnan(both).any() else metrics.voe_scores(*both)

    return {
        **metrics.voe_scores(*values[0]),
        "pairs": len(pairs),
        "scenes": len(set(scenes)),
        "intervals": metrics.voe_intervals(values[0, 0], values[0, 1], scenes),
        "by_mean_surprise": if_given(values[1]),
        "frame_difference": if_given(values[2]),
    }
