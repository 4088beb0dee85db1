"""Puts a log's rows in order of episode and time, and handles times that repeat."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from wmplan.data.logs.source import Source

_CLOCK_CHANGE = 3600.0  # seconds


class Order(NamedTuple):
    positions: Int[np.ndarray, " n"]  # into the rows as the file has them
    seconds: Float[np.ndarray, " n"]  # in the new order, and never decreasing within an episode
    restarts: Bool[np.ndarray, " n"] | None = None  # where time went back, except for a clock change
    warning: str = ""


def order_rows(
    source: Source,
    name: str,
    episodes: Int[np.ndarray, " m"],
    seconds: Float[np.ndarray, " m"],
    rows: Int[np.ndarray, " m"],
) -> Order:
    by_time, in_file = np.lexsort((seconds, episodes)), np.argsort(episodes, kind="stable")
    rule, option = source.options.repeated_times, source.option("repeated_times")
    repeated = (np.diff(seconds[by_time]) == 0) & (np.diff(episodes[by_time]) == 0)
    steps = np.diff(seconds[in_file]) * (np.diff(episodes[in_file]) == 0)
    back, warning = steps < 0, ""
    # A shuffled or newest-first file has no order worth keeping.
    if back.any() and (steps > 0).sum() >= 2 * back.sum():
        usual = float(np.median(steps[steps > 0]))
        clock_change = back & (np.abs(steps + _CLOCK_CHANGE - usual) < 2 * usual) & (usual < _CLOCK_CHANGE)
        # Sorting would interleave the rows on both sides of such a step, even if no time occurs twice.
        apart = np.r_[False, np.diff(np.argsort(by_time)[in_file]) > 1, False]
        overlap = back & apart[:-2] & apart[2:] & (np.roll(steps, 1) < -steps) & (np.roll(steps, -1) < -steps)
        if rule == "keep" and (repeated.any() or overlap.any()):
            shift = pd.Series(np.r_[0, (usual - steps) * back]).groupby(episodes[in_file]).cumsum().to_numpy()
            warning = (
                f"{source.path}: the time goes back {back.sum():,} time(s), first at row "
                f"{rows[in_file[back.argmax() + 1]]}. The rows stay in the file's order, and each such step "
                "counts as one usual step."
            )
            return Order(in_file, seconds[in_file] + shift, np.r_[False, back & ~clock_change], warning)
        if (found := clock_change & overlap).any() and not repeated.any():
            raise source.error(
                "the time goes back an hour, as it does when summer time ends. Set "
                f"{option} to keep for the file's order, or write the times with their zone.",
                name,
                rows[in_file[found.argmax() + 1]],
            )
    elif back.any() and rule == "keep" and repeated.any():
        warning = f"{source.path}: its rows are not in order of time, so they are sorted despite {option}."
    if rule == "refuse" and repeated.any():
        first, second = rows[by_time[repeated.argmax() :][:2]]
        raise source.error(
            f"the time is repeated from row {first}. Set {option} to first, last or keep (all, in the "
            f"file's order), or name a column of episodes with {source.option('episode')}.",
            name,
            second,
        )
    if rule in ("first", "last"):
        by_time = by_time[np.r_[True, ~repeated] if rule == "first" else np.r_[~repeated, True]]
    return Order(by_time, seconds[by_time], None, warning)
