"""Which columns or keys hold the reward, the signals and the flags that end episodes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from wmplan.data.datasets import names
from wmplan.data.datasets.boundaries import FLAGS
from wmplan.data.datasets.options import DataConfig
from wmplan.data.datasets.recorded import SIGNALS


class Roles(NamedTuple):
    values: dict[str, str]  # the column of the reward and of each signal that is present
    flags: dict[str, str]  # the role of each column that is a flag


def find_roles(available: Sequence[str], config: DataConfig, resolve: Callable[[str, str], str]) -> Roles:
    """`resolve(role, name)` gives the file's spelling of a name from the config, or refuses it."""
    keys = ("reward", *SIGNALS, *FLAGS)
    given = {role: resolve(role, name) for role in keys if (name := getattr(config, role, ""))}
    free = [name for name in available if name not in given.values()]

    def columns(role: str) -> list[str]:
        return [given[role]] if role in given else names.with_role(free, role)

    flags = {name: role for role in FLAGS for name in columns(role)}
    if "truncated" in flags.values() and names.with_role([done := given.get("terminal", "")], "done"):
        flags[done] = "done"  # In Gym's old API, `done` is set at a time limit too.
    return Roles({role: found[0] for role in ("reward", *SIGNALS) if (found := columns(role))}, flags)
