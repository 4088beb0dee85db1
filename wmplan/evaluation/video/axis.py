"""The axis `video`."""

from dataclasses import dataclass
from typing import Any, ClassVar

from wmplan.core.extras import require_extra
from wmplan.evaluation.axis import Axis, Context, Table
from wmplan.evaluation.video import tables
from wmplan.evaluation.video.options import VideoConfig

VideoScores = dict[str, Any]


@dataclass(frozen=True)
class Video(VideoConfig, Axis[VideoScores]):
    """Video metrics of imagined clips against the real ones."""

    name: ClassVar[str] = "video"
    numbers: ClassVar[tuple[str, ...]] = ()

    def check(self) -> None:
        require_extra("video", "Scoring video", "cv2")

    def score(self, context: Context) -> VideoScores:
        from wmplan.evaluation.video import of_run  # needs the extra

        return of_run.video(context, self)

    def tables(self, result: VideoScores) -> list[Table]:
        return tables.video(result)
