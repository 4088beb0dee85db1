"""Gives each column of a log its role in a dataset."""

import re
from typing import NamedTuple

import numpy as np

from wmplan.data.datasets import names
from wmplan.data.datasets.options import DataConfig
from wmplan.data.datasets.roles import Roles, find_roles
from wmplan.data.logs.log import Log
from wmplan.data.logs.options import split_names
from wmplan.data.logs.source import folded

_LIKELY_ROLES = ("action", "episode", "done", "truncated", "timeout")


class Columns(NamedTuple):
    obs: list[str]
    next_obs: list[str]  # empty, or the successor of each of `obs`
    actions: list[str]
    roles: Roles


def _named(log: Log, wanted: str | tuple[str, ...]) -> list[str]:
    """The name of a vector stands for its columns, such as `obs[0]`, `obs_0` or `obs.pos[0]`."""
    known, found = set(map(folded, log.columns)), []
    for name in [wanted] if isinstance(wanted, str) and folded(wanted) in known else split_names(wanted):
        entry = re.compile(re.escape(folded(name)) + r"(\[\d+\]|[_ ]?\d+|\..+)")
        parts = [] if folded(name) in known else [x for x in log.columns if entry.fullmatch(folded(x))]
        found += _in_index_order(parts) or log.named([name])
    return found


def _in_index_order(columns: list[str]) -> list[str]:
    return [columns[place] for place in names.index_order(columns)]


def find_columns(log: Log, config: DataConfig, has_lists: bool) -> Columns:
    listed, actions = _named(log, config.observations), _named(log, config.actions)
    stated = _named(log, config.next_observations)
    if not actions and (has_lists or not listed):
        actions = _in_index_order([name for name in log.columns if names.is_vector_of(name, names.ACTION)])
    roles = find_roles(list(log.columns), config, lambda _, name: log.named([name])[0])
    for name, role in list(roles.flags.items()):
        # If the user listed the observations, drop measurements that merely have a flag's name.
        is_measured = name in listed + actions or not np.isin(np.nan_to_num(log.columns[name]), (0, 1)).all()
        if listed and is_measured and role != "terminal" and not getattr(config, role, ""):
            del roles.flags[name]
    taken = {*actions, *stated, *roles.values.values(), *roles.flags}
    rest = [name for name in log.columns if name not in taken]
    paired = names.successors(listed or rest, stated or [name for name in rest if name not in listed])
    observed = listed or [name for name in rest if name not in paired.values()]
    if not observed:
        raise log.source.error("no column is left to be an observation.")
    if not listed:
        _check_observations(log, observed, list(taken))
    next_obs = [paired[name] for name in observed if name in paired]
    if stated and len(next_obs) < len(observed):
        next_obs = stated
    if next_obs and len(next_obs) != len(observed):
        if listed and not stated:
            return Columns(observed, [], actions, roles)
        lacking = [name for name in observed if name not in paired]
        raise log.source.error(
            f"{next_obs[0]!r} holds a next observation, but {len(next_obs)} such column(s) do not match the "
            f"{len(observed)} observed{f' (none is found for {lacking[0]!r})' if lacking else ''}. Leave "
            "columns out with data.ignore, or list them in data.observations and data.next_observations."
        )
    return Columns(observed, next_obs, actions, roles)


def _check_observations(log: Log, observed: list[str], taken: list[str]) -> None:
    """Refuses a column that would be an observation only because nothing else claimed it."""
    of_the_future = set(names.successors(taken, observed).values())
    for name in observed:
        words = names.words(name)
        is_shifted = names.is_next(name) or bool({"prev", "previous"}.intersection(words))
        if (
            folded(name).startswith(_LIKELY_ROLES)
            or (words[:1] in (("reward",), ("rewards",)) and name.endswith("]"))
            or name in of_the_future
            or (is_shifted and names.mentions_observation(name) and _has_unshifted(observed))
        ):
            raise log.source.error(
                "by its name this is no observation. Give it a role (data.actions, data.episode, "
                "data.terminal, data.truncated, data.next_observations), put it in data.ignore, or list the "
                "observations in data.observations.",
                name,
            )


def _has_unshifted(observed: list[str]) -> bool:
    return any(not names.is_next(name) and not folded(name).startswith("prev") for name in observed)
