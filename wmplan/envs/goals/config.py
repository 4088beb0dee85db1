"""The settings in the `[goals]` table."""

from typing import Annotated

from msgspec import Meta, Struct, field

from wmplan.core.options import NonNegative, Rule, Whole

Steps = Annotated[int, Meta(ge=1, le=10_000)]
_OF_THE_TEST = Rule.RESUME | Rule.EVALUATE | Rule.TASK


class GoalConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """Steps are env steps."""

    enabled: Annotated[bool, Rule.TASK] = False
    # A goal is reached when these channels of the state lie within the tolerance of the goal's.
    channels: Annotated[list[Whole], _OF_THE_TEST] = field(default_factory=list)  # empty means all
    tolerance: Annotated[NonNegative, _OF_THE_TEST] = 0.0  # 0 uses the env's own test
    along: Annotated[Steps, _OF_THE_TEST] = 25  # from the start to a near goal
    near_budget: Annotated[Steps, _OF_THE_TEST] = 50
    far_budget: Annotated[Steps, _OF_THE_TEST] = 150
