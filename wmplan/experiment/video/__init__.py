"""Video metrics: of two `folders`, of a run's `dreams`, and against human `ratings`."""

from wmplan.core.extras import require_extra

require_extra("video", "Scoring video", "cv2")
