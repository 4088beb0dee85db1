"""Ranges for config values and for the options of models and planners."""

from typing import Annotated

from msgspec import Meta

_LARGEST = 10**12  # also shuts out inf and NaN

Count = Annotated[int, Meta(ge=1, le=_LARGEST)]
Whole = Annotated[int, Meta(ge=0, le=_LARGEST)]
Positive = Annotated[float, Meta(gt=0, le=_LARGEST)]
NonNegative = Annotated[float, Meta(ge=0, le=_LARGEST)]
Share = Annotated[float, Meta(ge=0, le=1)]
