"""Tells apart episodes that share an id, as they do in files that were joined."""

from dataclasses import replace

import numpy as np

from wmplan.data.logs.log import Log


def with_reused_ids_split(log: Log) -> Log | None:
    """The log with a new id for each block of rows that starts an id anew, or None if none does.

    Single rows of parallel envs may take turns, and a block may continue where its id's clock stopped.
    """
    order = np.argsort(log.rows, kind="stable")
    ids = log.episodes[order]
    is_start = np.r_[True, np.diff(ids) != 0]
    starts = np.flatnonzero(is_start)
    stops = np.r_[starts[1:], len(ids)]
    times = None
    step = 0.0
    if log.stamps is not None:
        times = (log.stamps[order] - log.stamps.min()).astype(float)
        steps = np.diff(times)[~is_start[1:]]
        if not len(steps) or (steps < 0).any():
            return None  # The rows are in no order, so only their times can place them.
        step = float(np.median(steps))

    latest: dict[int, int] = {}  # the last block of each id
    episodes = np.zeros(len(starts), int)
    count = 0
    for block, (start, stop) in enumerate(zip(starts, stops, strict=True)):
        before = latest.get(ids[start])
        continues = before is not None and min(stop - start, stops[before] - starts[before]) == 1
        if before is not None and times is not None:
            continues |= 0 < times[start] - times[stops[before] - 1] <= 1.5 * step
        episodes[block] = episodes[before] if continues else count
        latest[ids[start]] = block
        count += not continues
    if count == len(latest):
        return None

    ids = np.repeat(episodes, stops - starts)
    regrouped = np.argsort(ids, kind="stable") if times is None else np.lexsort((times, ids))
    order = order[regrouped]
    note = (
        f"{log.source.path}: episode ids come back after other ids, as in joined files. Each block of rows "
        f"is read as an episode of its own: {count:,} episodes from {len(latest):,} ids."
    )
    return replace(
        log,
        columns={name: values[order] for name, values in log.columns.items()},
        rows=log.rows[order],
        seconds=None if log.seconds is None else log.seconds[order],
        stamps=None if log.stamps is None else log.stamps[order],
        episodes=ids[regrouped],
        warnings=[*(warning for warning in log.warnings if "the time goes back" not in warning), note],
        restarts=None,  # Time goes back only where a new episode starts.
    )
