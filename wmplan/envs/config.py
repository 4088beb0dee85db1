"""The settings in the `[env]` table."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from wmplan.core.options import Count, NonNegative, Positive, Rule, Whole


class EnvConfig(Struct, frozen=True, forbid_unknown_fields=True):
    id: str = "pillars"
    action_repeat: Count = 1
    num_envs: Annotated[int, Meta(ge=1, le=4096), Rule.EVALUATE | Rule.COMPARE] = 16
    backend: Annotated[Literal["auto", "c", "mjx"], Rule.EVALUATE] = "auto"
    max_steps: Annotated[Whole, Rule.TASK] = 0  # 0 keeps the env's own limit
    tolerance: Annotated[NonNegative, Rule.EVALUATE] = 0.0  # 0 keeps the task's own
    clearance: bool = True  # false hides a MuJoCo task's clearance, which leaves only the collision flag
    # Empty follows the env's own convention.
    success_at: Annotated[Literal["", "any", "last"], Rule.EVALUATE | Rule.COMPARE | Rule.TASK] = ""
    # These apply to Gymnasium envs only.
    success_key: Annotated[str, Rule.TASK] = ""  # empty: "success", then "is_success"
    collision_key: Annotated[str, Rule.TASK] = ""  # empty: "collision"
    clearance_key: str = ""
    cost_key: Annotated[str, Rule.TASK] = ""  # empty: the cost of a step with six values, if any
    python: Annotated[str, Rule.SCORING] = ""  # an interpreter to run the env in; empty means this process
    timeout: Annotated[Positive, Rule.SCORING] = 120.0  # seconds for one answer from that interpreter
    action_low: Annotated[float | list[float], Rule.TASK] = field(default_factory=list)
    action_high: Annotated[float | list[float], Rule.TASK] = field(default_factory=list)
    kwargs: Annotated[dict[str, Any], Rule.TASK] = field(default_factory=dict)
    # These apply to every kind of env.
    pixels: bool = False
    image_size: Annotated[int, Meta(ge=0, le=256, multiple_of=16)] = 64  # 0 keeps an observed image as it is
    camera: str = ""  # empty: the scene's first, or the task's default

    @property
    def action_bounds(self) -> tuple[list[float], list[float]]:
        low, high = (x if isinstance(x, list) else [x] for x in (self.action_low, self.action_high))
        return low, high
