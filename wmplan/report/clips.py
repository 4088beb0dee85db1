"""clips.json, and how the page shows it: single episodes as videos, and as charts against time."""

import base64
from typing import NamedTuple, TypedDict

import numpy as np

from wmplan.report.cells import number
from wmplan.runs.folder import RunFolder

FILE = "clips.json"


class Trace(TypedDict):
    """One channel or signal, with a value for each step of the clip."""

    name: str
    real: list[float]
    imagined: list[list[float]]  # by open-loop rollout; empty if the model does not predict it


class Clip(TypedDict):
    title: str
    caption: str
    episode: int
    first_step: int  # the agent step of each trace's first value
    collisions: list[int]  # agent steps
    video: bool  # whether the folder holds its `video_name`
    traces: list[Trace]


class SavedClips(TypedDict):
    format: int
    note: str
    clips: list[Clip]


class Chart(NamedTuple):
    """Lines are SVG point lists in a box of 100 by 100."""

    name: str
    low: str
    high: str
    real: str
    imagined: list[str]


class ShownClip(NamedTuple):
    title: str
    caption: str
    video: str  # a WebP in base64, or empty
    steps: str
    collisions: list[float]  # from 0 to 100
    charts: list[Chart]


class Gallery(NamedTuple):
    note: str
    clips: list[ShownClip]


def video_name(index: int) -> str:
    return f"clip-{index}.webp"


def read_gallery(folder: RunFolder) -> Gallery | None:
    saved: SavedClips | None = folder.read_json(FILE)
    if not saved or not saved["clips"]:
        return None
    return Gallery(saved["note"], [_shown(folder, i, clip) for i, clip in enumerate(saved["clips"])])


def _shown(folder: RunFolder, index: int, clip: Clip) -> ShownClip:
    video = folder.read_bytes(video_name(index)) if clip["video"] else None
    first, span = clip["first_step"], len(clip["traces"][0]["real"]) - 1
    return ShownClip(
        clip["title"],
        clip["caption"],
        base64.b64encode(video or b"").decode(),
        f"agent steps {first} to {first + span}",
        [round(100 * (step - first) / max(span, 1), 1) for step in clip["collisions"]],
        list(map(_chart, clip["traces"])),
    )


def _chart(trace: Trace) -> Chart:
    values = np.concatenate([trace["real"], *trace["imagined"]])
    low, high, span = values.min(), values.max(), len(trace["real"]) - 1

    def line(start: int, own: list[float]) -> str:
        if not span:  # one step has no width, so it is drawn across the box
            start, own = 0, own * 2
        x = 100 * (start + np.arange(len(own))) / max(span, 1)
        y = 100 * (high - np.array(own)) / (high - low) if high > low else np.full(len(own), 50)
        points = [f"{a:.1f},{b:.1f}" for a, b in zip(x, y, strict=True)]
        return " ".join(points * (2 if len(points) == 1 else 1))  # a line of no length shows as a dot

    starts = np.cumsum([0, *map(len, trace["imagined"])])
    imagined = [line(start, own) for start, own in zip(starts, trace["imagined"], strict=False)]
    return Chart(trace["name"], number(low), number(high), line(0, trace["real"]), imagined)
