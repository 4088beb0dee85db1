"""The axis `video`."""

from dataclasses import dataclass
from typing import ClassVar

from wmplan.core.extras import require_extra
from wmplan.evaluation.axis import Axis, Context, NotApplicable, Table
from wmplan.evaluation.video import tables
from wmplan.evaluation.video.options import VideoConfig
from wmplan.evaluation.video.results import ImaginedScores


@dataclass(frozen=True)
class Video(VideoConfig, Axis[ImaginedScores | NotApplicable]):
    """Video metrics of imagined clips against the real ones."""

    name: ClassVar[str] = "video"
    numbers: ClassVar[tuple[str, ...]] = ()

    def check(self) -> None:
        require_extra("video", "Scoring video", "cv2")

    def score(self, context: Context) -> ImaginedScores | NotApplicable:
        from wmplan.evaluation.video.imagined import score_run  # needs the extra

        return score_run(context, self)

    def tables(self, result: ImaginedScores | NotApplicable) -> list[Table]:
        if "not_applicable" in result:
            return [Table("Video", [], [], f"Not applicable, since {result['not_applicable']}.")]
        return tables.video(result)
