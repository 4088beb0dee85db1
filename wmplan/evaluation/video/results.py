"""The results of the video metrics. Importing this file needs no extra."""

from typing import NotRequired, TypedDict, final

from wmplan.metrics.intervals import Interval


class Measured(TypedDict):
    dimension: str | None  # None for a metric that is not part of the composite
    value: Interval  # over the generated clips
    clips: int
    reference: float | None  # the mean over the reference clips, if the metric applies to them
    score: float | None  # the value normalised to [0, 1], where more is better
    lower_is_better: bool  # refers to `value`
    backbone: str  # the network or method that measured it
    substitute_for: str | None  # what the original metric is measured with


class NotMeasured(TypedDict):
    dimension: str | None
    value: None
    not_measured: str  # the reason


class Composite(TypedDict):
    value: float  # from 0 to 100
    averages: list[str]  # the metrics whose scores it averages


class ClipScores(TypedDict):
    name: str
    id: str  # of the generated clip, as on a rating page
    values: dict[str, float]  # by metric
    scores: dict[str, float]


class VideoScores(TypedDict):
    clips: int
    metrics: dict[str, Measured | NotMeasured]
    dimensions: dict[str, float | None]  # the mean score of each dimension's metrics
    ewm_style: Composite
    by_clip: NotRequired[list[ClipScores]]  # a study leaves it out
    warnings: list[str]


@final
class ImaginedScores(VideoScores):
    """The result of the axis `video`."""

    drawn_from_states: bool  # whether the simulator rendered the clips from decoded states


class FolderScores(VideoScores):
    """The result of `wmplan video`."""

    format: int
    folder: str
    generated: str
    reference: str
    wall_seconds: float
    report: NotRequired[str]  # returned, but not stored in video.json


class RatingPage(TypedDict):
    page: str
    clips: int


class RatingCorrelation(TypedDict):
    clips: int
    backbone: str
    pearson: Interval | None
    spearman: Interval | None


class Agreement(TypedDict):
    format: int
    raters: int
    clips: int  # that are both rated and scored
    rated_but_not_scored: int
    correlations: dict[str, RatingCorrelation]  # by metric


def measured(scores: VideoScores) -> dict[str, Measured]:
    return {name: figure for name, figure in scores["metrics"].items() if figure["value"] is not None}
