"""OpenCV, with a message that names the extra if it is not installed."""

from wmplan.core.extras import require_extra

require_extra("video", "Scoring video", "cv2")

import cv2 as cv2  # noqa: E402
