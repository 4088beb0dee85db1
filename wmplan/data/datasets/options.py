"""[data]: the dataset that an offline run trains on."""

from typing import Annotated, Literal

from msgspec import Meta

from wmplan.core.options import Count, Rule, Whole
from wmplan.data.datasets.names import USUAL_NAMES
from wmplan.data.logs.options import LogOptions

HeldOut = Annotated[float, Meta(ge=0.01, le=0.4)]
Names = str | tuple[str, ...]


class DataConfig(LogOptions, frozen=True):
    """The options of the log reader, such as `separator` and `episode`, are keys of [data] too."""

    source: Annotated[str, Rule.RESUME | Rule.EVALUATE | Rule.TASK] = ""  # empty for an online run
    updates: Annotated[Count, Rule.RESUME] = 5_000
    split: Literal["auto", "episode", "time"] = "auto"
    validation: HeldOut = 0.1
    test: HeldOut = 0.1
    episode_length: Whole = 0  # rows after which an episode is truncated; 0: no limit
    # Columns of a log, or keys of an NPZ or HDF5 file.
    observations: Names = ()  # empty: all that have no other role
    next_observations: Names = ()
    actions: Names = ()
    reward: str = ""
    terminal: str = ""
    truncated: str = ""  # ends an episode without termination
    done: str = ""  # ends an episode for either reason
    # Columns, keys, or entries of a dataset's infos.
    success: str = ""
    collision: str = ""
    clearance: str = ""

    def names(self, role: str) -> tuple[str, ...]:
        """The names under which a role is looked for."""
        return (getattr(self, role),) if getattr(self, role) else USUAL_NAMES[role]
