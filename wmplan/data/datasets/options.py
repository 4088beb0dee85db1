"""[data]: the dataset that an offline run trains on."""

from typing import Annotated, Literal

from msgspec import Meta

from wmplan.core.options import Count
from wmplan.data.logs.options import LogOptions

HeldOut = Annotated[float, Meta(ge=0.01, le=0.4)]
Names = str | tuple[str, ...]
_USUAL_NAMES = {
    "reward": ("reward", "rewards"),
    "terminal": ("terminal", "terminals", "terminated"),
    "success": ("success", "is_success"),
    "collision": ("collision",),
    "clearance": ("clearance",),
}


class DataConfig(LogOptions, frozen=True):
    source: str = ""  # empty: the run collects its own episodes
    updates: Count = 5_000
    split: Literal["auto", "episode", "time"] = "auto"
    validation: HeldOut = 0.1
    test: HeldOut = 0.1
    # Columns of a log.
    observations: Names = ()  # empty: all that have no other role
    actions: Names = ()
    reward: str = ""
    terminal: str = ""
    # Columns of a log, or entries of a dataset's infos.
    success: str = ""
    collision: str = ""
    clearance: str = ""

    def names(self, role: str) -> tuple[str, ...]:
        """Under which a role is looked for."""
        return (getattr(self, role),) if getattr(self, role) else _USUAL_NAMES[role]
