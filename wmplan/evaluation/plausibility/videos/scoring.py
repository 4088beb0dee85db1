"""Runs a scorer over the clips of an index. Each clip's result is saved at once, so a long job can resume."""

import time
from collections import Counter
from collections.abc import Callable
from hashlib import sha256
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from wmplan.core import progress
from wmplan.core.errors import InputError, RunError
from wmplan.core.objects import import_object
from wmplan.evaluation.plausibility.videos import vjepa
from wmplan.evaluation.plausibility.videos.index import Index, Surprise, Video, VideoPair
from wmplan.evaluation.video.files import read_clip
from wmplan.runs.folder import RunFolder

_DONE = "surprise.jsonl"


class Scorer(NamedTuple):
    name: str
    function: Callable[[np.ndarray], Any]  # from frames to one surprise, or one for each window
    fingerprint: str | None = None  # identifies its inputs; without one, saved scores are not reused


def frame_differences(frames: np.ndarray) -> np.ndarray:
    return np.array(
        [np.sqrt(np.mean((after.astype(np.float32) - before) ** 2)) for before, after in pairwise(frames)]
    )


def make_scorer(name: str, window: int, context: int, stride: int) -> Scorer:
    kind, _, weights = name.partition("=")
    if kind == "vjepa2":
        model = vjepa.Vjepa(weights or vjepa.DEFAULT, window, context, stride)
        return Scorer(model.name, model, model.fingerprint())
    if name == "difference":
        return Scorer("the difference between frames", frame_differences)
    if ":" not in name or not callable(function := import_object(name)):
        raise InputError(f"--scorer must be vjepa2, difference or a module:function, not {name!r}.")
    return Scorer(name, function)


def _interleaved(pairs: list[VideoPair]) -> list[VideoPair]:
    """One scene of each condition in turn, so that a job that is cut short is balanced."""
    counts, turns = Counter[str](), dict[str, int]()
    for pair in pairs:
        if pair.scene not in turns:
            counts[condition := pair.groups.get("condition", "")] += 1
            turns[pair.scene] = counts[condition]
    return sorted(pairs, key=lambda pair: turns[pair.scene])


def _score(scorer: Scorer, video: Video, frame_step: int) -> Surprise:
    if len(frames := read_clip(video.path).frames[::frame_step]) < 2:
        raise InputError(f"{video.path} has one frame at a --frame-step of {frame_step}.")
    control = float(frame_differences(frames).max())
    try:
        found = scorer.function(frames)
    except InputError as error:
        raise InputError(f"{video.path}: {error}") from None
    values = np.ravel(found.detach().cpu() if hasattr(found, "detach") else found)
    if not (values.size and values.dtype.kind in "biuf" and np.isfinite(values).all()):
        raise RunError(f"The scorer gave {found!r:.60} for {video.path}, not finite numbers.")
    return Surprise(float(values.max()), float(values.mean()), control)


def _key(scorer: Scorer, video: Video, frame_step: int) -> str:
    return f"{scorer.fingerprint}, {frame_step}, {sha256(video.path.read_bytes()).hexdigest()}"


def _cached(folder: RunFolder) -> dict[str, Surprise]:
    folder.check(_DONE)
    lines = folder.read_lines(_DONE)
    folder.write_lines(_DONE, lines)  # drops half a line that a killed job left
    return {line["key"]: Surprise(*line["values"]) for line in lines}


def score_videos(
    scorer: Scorer, index: Index, frame_step: int, minutes: float, folder: RunFolder, quiet: bool
) -> dict[str, Surprise]:
    """No pair is started after `minutes`."""
    if missing := [video.path for pair in index.pairs for video in pair[:2] if not video.path.is_file()]:
        raise InputError(f"{len(missing):,} clip(s) of the index are missing, such as {missing[0]}.")
    done = _cached(folder) if scorer.fingerprint else {}
    deadline, found = time.monotonic() + 60 * minutes, dict[str, Surprise]()
    with progress.bar("Scoring pairs", len(index.pairs), quiet) as advance:
        for pair in _interleaved(index.pairs):
            keys = [_key(scorer, video, frame_step) for video in pair[:2]]
            if found and time.monotonic() > deadline and not done.keys() >= set(keys):
                break
            for video, key in zip(pair[:2], keys, strict=True):
                if key not in done:
                    done[key] = _score(scorer, video, frame_step)
                    if scorer.fingerprint:
                        folder.write_lines(_DONE, [{"key": key, "values": done[key]}], append=True)
                found[video.name] = done[key]
            advance()
    return found
