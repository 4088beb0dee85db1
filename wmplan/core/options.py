"""What a setting declares about itself: its range, and when it may change."""

from enum import Flag, auto
from typing import Annotated

from msgspec import Meta

_LARGEST = 10**12  # an upper bound, which also rejects inf and NaN

Count = Annotated[int, Meta(ge=1, le=_LARGEST)]
Whole = Annotated[int, Meta(ge=0, le=_LARGEST)]
Positive = Annotated[float, Meta(gt=0, le=_LARGEST)]
NonNegative = Annotated[float, Meta(ge=0, le=_LARGEST)]
Share = Annotated[float, Meta(ge=0, le=1)]


class Rule(Flag):
    """Declared as `Annotated[int, Rule.RESUME]`. A setting without one has the rule of its table."""

    FIXED = 0
    RESUME = auto()  # may change when a run is resumed
    EVALUATE = auto()  # may change when a trained run is scored, compared or loaded
    COMPARE = auto()  # may differ between the seeds that `compare` pools
    REPORT = auto()  # may differ between the seeds that a report averages
    TASK = auto()  # changes what a score means, so a report lists it with the task and not with the agent
    BOOKKEEPING = RESUME | COMPARE | REPORT
    SCORING = RESUME | EVALUATE | COMPARE | REPORT  # for what affects the final evaluation alone
