"""Cuts the rows of an NPZ, HDF5, CSV or Parquet file into episodes, and checks the marks that end them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, Shaped

from wmplan.core.errors import InputError
from wmplan.data.datasets import resets
from wmplan.data.datasets.options import DataConfig

FLAGS = ("terminal", "truncated", "done", "first")
Mask = Bool[np.ndarray, " n"]


class Flag(NamedTuple):
    name: str
    role: str  # one of FLAGS
    values: Shaped[np.ndarray, " n"]


@dataclass(frozen=True)
class Table:
    name: str
    obs: Shaped[np.ndarray, "n ..."]
    next_obs: Shaped[np.ndarray, "n ..."] | None
    flags: list[Flag]
    where: Callable[[int], str]
    ids: Int[np.ndarray, " n"] | None = None  # episode ids
    pauses: Mask | None = None  # the rows after a gap in time
    no_action: Mask | None = None  # the rows whose action is empty
    # True if the user listed the observations or the keys are exactly D4RL's. Next observations and `done`
    # are then extras, which must not change the episodes or their digest.
    complete: bool = False


class Boundaries(NamedTuple):
    first: Mask  # the first row of an episode, or of a piece after a gap
    groups: Int[np.ndarray, " n"]  # the pieces of one episode share a number
    terminals: Mask
    next_obs: Shaped[np.ndarray, "n ..."] | None  # None if they are not to be used
    warnings: list[str]


def find(table: Table, config: DataConfig, optional_successors: str = "") -> Boundaries:
    """`optional_successors` names successors that are used only if they show a reset that nothing marks."""
    count, next_obs = len(table.obs), table.next_obs
    pauses = np.zeros(count, bool) if table.pauses is None else table.pauses
    terminals, ends, warnings = _flags(table)
    breaks = np.zeros(count, bool) if next_obs is None else resets.discontinuities(table.obs, next_obs)
    changes = None if breaks.any() else resets.Changes.of(table.obs)
    warnings += _check_alignment(table, config, breaks, changes)

    if table.ids is not None:
        ends, notes = _ends_with_ids(table, table.ids, ends)
        warnings += notes
    else:
        ends = _past_final_rows(table, ends)
    if config.episode_length:
        ends |= (resets.rows_since(_starts(ends)) + 1) % config.episode_length == 0

    unmarked = breaks & ~ends & ~_earlier(pauses)
    if next_obs is not None and changes and changes.stand_out(np.flatnonzero(ends[:-1])):
        warnings.append(
            f"{table.name}: at an episode's end the next observation is the start of the next episode, as "
            "after an automatic reset. The last action of each episode is dropped."
        )
        next_obs = None
    elif next_obs is not None and optional_successors and not unmarked.any():
        warnings.append(
            f"{table.name}: the last action of each episode is dropped. To keep it, set "
            f"data.next_observations={optional_successors}"
        )
        next_obs = None
    starts = _starts(ends | unmarked)
    if table.no_action is not None and starts.sum() > 1 and (table.no_action == starts).all():
        raise InputError(
            f"{table.name}: only the first row of each episode has no action, so a row seems to hold the "
            "action that led to it. Move actions, rewards and flags one row up, to where it was taken."
        )
    first = starts | pauses | _later(breaks)
    warnings += _short_episodes(table, first, terminals, next_obs is not None)
    if changes:
        marked = bool((ends & ~terminals)[:-1].any())
        fix = "mark them with timeouts (data.truncated), episode ids (data.episode) or next observations"
        warnings += resets.jump_warnings(table.name, changes, first, marked, table.where, fix)
    return Boundaries(first, np.cumsum(starts) - 1, terminals, next_obs, warnings)


def _later(rows: Mask) -> Mask:
    return np.r_[False, rows[:-1]]


def _earlier(rows: Mask) -> Mask:
    return np.r_[rows[1:], False]


def _starts(ends: Mask) -> Mask:
    return np.r_[True, ends[:-1]]


def _last_rows(ids: Int[np.ndarray, " n"]) -> Mask:
    return np.r_[np.diff(ids) != 0, True]


def _past_final_rows(table: Table, ends: Mask) -> Mask:
    """Moves each end to the row below, if the file keeps its last observations in rows without an action."""
    if table.no_action is None or table.no_action[0]:
        return ends
    has_final_row = ends & _earlier(table.no_action)
    if 2 * has_final_row.sum() <= (ends & ~table.no_action).sum():
        return ends
    return (ends & ~has_final_row) | _later(has_final_row)


def _flags(table: Table) -> tuple[Mask, Mask, list[str]]:
    """The rows that terminate an episode, the rows that end one for any reason, and warnings."""
    masks, names, warnings = {role: np.zeros(len(table.obs), bool) for role in FLAGS}, {}, []
    for name, role, values in table.flags:
        if (bad := np.isnan(values) if role == "terminal" else ~np.isin(values, (0, 1))).any():
            raise InputError(
                f"{table.name}, {name!r}, {table.where(int(bad.argmax()))}: {values[bad.argmax()]:g} is "
                "neither 0 nor 1, and this flag marks the ends of episodes. Correct it, or leave it out with "
                "data.ignore. If it is an observation, list it in data.observations."
            )
        masks[role] |= values != 0
        names[role] = name
    terminals, truncated, done = masks["terminal"], masks["truncated"], masks["done"]
    if "terminal" not in names and "truncated" in names:
        terminals = done & ~truncated
    elif "terminal" not in names and done.any():
        if not table.complete or np.ptp(np.diff(np.flatnonzero(done), prepend=-1)) or done.sum() < 2:
            raise InputError(
                f"{table.name}: {names['done']!r} does not tell a termination from a time limit. If it marks "
                f"terminations, set data.terminal={names['done']}; if time limits, "
                f"data.truncated={names['done']}; if both, name the time limits with data.truncated."
            )
        warnings.append(
            f"{table.name}: {names['done']!r} is read as a time limit, as all episodes have one length. "
            f"If it marks terminations, set data.terminal={names['done']}"
        )
    elif truncated.sum() > 1 and terminals[truncated].all():
        warnings.append(
            f"{table.name}: {names['terminal']!r} is set wherever {names['truncated']!r} is, so all "
            f"{truncated.sum():,} time limits count as terminations. If it marks every end, set "
            f"data.done={names['terminal']}"
        )
    return terminals, terminals | truncated | done | _earlier(masks["first"]), warnings


def _check_alignment(
    table: Table, config: DataConfig, breaks: Mask, changes: resets.Changes | None
) -> list[str]:
    """Refuses a flag that is set one row after or before the resets."""
    warnings = []
    for name, role, values in table.flags:
        flagged = values != 0
        alone = flagged & ~_later(flagged) & ~_earlier(flagged)
        rows = np.flatnonzero(alone[1:-1]) + 1
        if table.no_action is not None:
            rows = rows[~table.no_action[rows + 1]]
        if role == "first" or not len(rows):
            continue
        if table.ids is not None and table.ids.any():
            # Accept a flag on the second-last row, since the last may hold only the final observation.
            last = _last_rows(table.ids)
            late = (last[rows - 1] & ~last[rows] & ~last[rows + 1]).mean() > 0.5
            early = (breaks[rows + 1] & ~breaks[rows] & ~last[rows + 1]).mean() > 0.5
        elif changes is None:
            late, early = ((breaks[rows + shift] & ~breaks[rows]).mean() > 0.5 for shift in (-1, 1))
        else:
            size = changes.size
            late, early = (
                changes.stand_out(rows + shift) and size[rows + shift].mean() > 1.8 * size[rows].mean()
                for shift in (-1, 1)
            )
        if not (late or early):
            continue
        problem = (
            f"{table.name}: {name!r} is set one row {'late' if late else 'early'}, judging by where episodes "
            f"restart (first set at {table.where(int(rows[0]))}). It belongs on the row of an episode's last "
            f"action. Move it one row {'up' if late else 'down'}"
        )
        if early:
            problem += " (or, if the row below it is the step of an automatic reset, remove that row)"
        if changes is None or table.ids is not None:
            raise InputError(f"{problem}.")
        # Jumps are weaker evidence than successors or ids, so a flag that the user named is kept.
        if not (getattr(config, role) or config.terminal == name):
            raise InputError(f"{problem}, or confirm that it is right with data.{role}={name}")
        warnings.append(f"{problem}. It is used as it stands.")
    return warnings


def _ends_with_ids(table: Table, ids: Int[np.ndarray, " n"], flagged: Mask) -> tuple[Mask, list[str]]:
    """Flags divide the rows of one id, unless they come in runs, as they do near a goal."""
    last = _last_rows(ids)
    inside = flagged & ~last & ~_earlier(last)
    if not inside.any():
        return last, []
    names = " or ".join(repr(flag.name) for flag in table.flags if flag.values[inside].any()) or "a flag"
    found = (
        f"{table.name}: {names} is set on {inside.sum():,} row(s) before the end of their episode id, "
        f"first at {table.where(int(inside.argmax()))}."
    )
    if (inside & _earlier(flagged)).any():
        return last, [f"{found} These rows are kept, and only an id's last step can terminate."]
    return last | _past_final_rows(table, inside), [f"{found} Each of them ends an episode."]


def _short_episodes(table: Table, first: Mask, terminals: Mask, has_successors: bool) -> list[str]:
    last = np.r_[first[1:], True]
    single, warnings = first & last, []
    if not has_successors and (last & ~first & terminals & ~_later(terminals)).any():
        warnings.append(
            f"{table.name} has no next observations, so each termination is moved one step earlier."
        )
    repeated = single & terminals & _later(terminals)
    if not single.any() or (has_successors and not repeated.any() and single.mean() < 0.5):
        return warnings
    outcome = "each is an episode of one step" if has_successors else "they are dropped"
    cause = ""
    if repeated.any():
        cause = (
            " The terminal flag is set on consecutive rows. If it marks a goal that does not end the "
            "episode, put it in data.ignore or name it as data.success."
        )
    elif has_successors:
        cause = (
            " Their next observation is not the next row's: the rows may be shuffled, or rounded unequally."
        )
    return [
        *warnings,
        f"{table.name}: {single.sum():,} of {len(first):,} rows both start and end an episode, first at "
        f"{table.where(int(single.argmax()))}, so {outcome}.{cause}",
    ]
