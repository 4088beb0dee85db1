"""What `wmplan pairs` and `wmplan surprise` return. Importing this file needs no extra."""

from typing import NotRequired, TypedDict

from wmplan.metrics.intervals import Interval
from wmplan.metrics.physics import VoeScores


class ExportedPairs(TypedDict):
    folder: str
    pairs: dict[str, int]  # by kind of violation
    not_applicable: dict[str, str]  # the reason, by kind


class GroupScores(VoeScores):
    """A clip is scored by its surprise, which for a scorer is the maximum over its windows."""

    pairs: int
    scenes: int
    intervals: dict[str, Interval]
    by_mean_surprise: VoeScores | None
    frame_difference: VoeScores | None  # the control; None if the videos were not read


class SurpriseScores(TypedDict):
    format: int
    folder: str
    clips: str  # the folder of the videos
    scorer: str
    pairs_in_index: int
    all: GroupScores
    groups: dict[str, dict[str, GroupScores]]  # by column of the index, such as "condition", and by its value
    warnings: list[str]
    wall_seconds: float
    report: NotRequired[str]  # returned, but not stored in surprise.json
