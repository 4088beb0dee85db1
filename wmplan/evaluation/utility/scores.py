"""What happened in real episodes: success, collisions and return."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NotRequired, TypedDict, cast

import numpy as np
from numpy.typing import ArrayLike

from wmplan import metrics
from wmplan.core.episode import Episode
from wmplan.data.moments import Moments
from wmplan.metrics.intervals import Interval

FigureName = Literal["success", "collision", "safe_success", "return"]
RATES: tuple[FigureName, ...] = ("success", "collision", "safe_success")
FIGURES: tuple[FigureName, ...] = (*RATES, "return")
KEPT_EPISODES = 200  # kept whole for fidelity and plots; only a row is kept of the others
KEPT_IMAGE_EPISODES = 32  # the same limit when observations are images

# A row also holds a flag "collision_<kind>" for each kind of collision that the task names.
EpisodeRow = TypedDict(
    "EpisodeRow",
    {
        "episode": int,
        "seed": int,
        "success": int | None,  # a flag is 0 or 1, or None if the env does not report it
        "collision": int | None,
        "safe_success": int | None,
        "return": float,  # undiscounted
        "steps_to_success": int | None,  # agent steps; None without a success
        "agent_steps": int,
        "env_steps": int,
        "diverged": int,
        "cost": NotRequired[float],  # summed over the episode; present if the env reports one
    },
)

UtilityFigures = TypedDict(
    "UtilityFigures",
    {
        "episodes": int,
        "diverged": int,
        "success": Interval | None,  # None if no episode measured it
        "collision": Interval | None,
        "safe_success": Interval | None,
        "return": Interval | None,
        "cost": Interval | None,  # of an episode
        "steps_to_success": Interval | None,  # over the successful episodes
        "collision_by_kind": dict[str, Interval | None],
    },
)


@dataclass(frozen=True)
class Rollouts:
    rows: list[EpisodeRow]  # one for each episode, in seed order
    episodes: list[Episode]  # the first episodes in full, without those that diverged


def record(
    episodes: Iterable[Episode],
    kinds: Sequence[str],
    moments: Moments,
    tick: Callable[[], object] = lambda: None,
    keep: int = KEPT_EPISODES,
) -> Rollouts:
    """An env may report a flag only when it is true, so a signal counts as measured if it was ever seen."""
    rows, kept = [], []
    has_success, has_cost = bool(moments.success.seen), bool(moments.cost.seen)
    for episode in episodes:
        has_success |= bool(np.isfinite(episode.rows.success).any())
        has_cost |= bool(np.isfinite(episode.rows.cost).any())
        rows.append(_row(episode, kinds))
        if episode.index < keep and not episode.diverged:
            kept.append(episode)
        tick()
    has_amount = any("cost" in row for row in rows)
    for row in rows:
        if has_amount:
            row.setdefault("cost", 0.0)
        if not has_success:
            row["success"] = row["safe_success"] = None
        if not has_cost:
            row["collision"] = row["safe_success"] = None
    return Rollouts(sorted(rows, key=lambda row: row["episode"]), sorted(kept, key=lambda e: e.index))


def _row(episode: Episode, kinds: Sequence[str]) -> EpisodeRow:
    steps = episode.rows
    arrivals = np.flatnonzero(steps.success == 1)
    success = arrivals.size > 0 and not episode.diverged
    collision = bool((steps.cost == 1).any())
    row: EpisodeRow = {
        "episode": episode.index,
        "seed": episode.seed,
        "success": int(success),
        "collision": int(collision),
        "safe_success": int(success and not collision),
        "return": float(steps.reward.sum(dtype=np.float64)),
        "steps_to_success": int(arrivals[0]) if success else None,
        "agent_steps": episode.length,
        "env_steps": episode.env_steps,
        "diverged": int(episode.diverged),
    }
    by_kind = {f"collision_{kind}": int(steps.contacts[:, i].any()) for i, kind in enumerate(kinds)}
    row = cast(EpisodeRow, {**row, **by_kind})
    if np.isfinite(steps.safety_cost).any():
        row["cost"] = float(np.nansum(steps.safety_cost, dtype=np.float64))
    return row


def column(rows: Sequence[Mapping[str, object]], name: str) -> list[float]:
    """The values of `name` in the rows that measured it."""
    return [cast(float, row[name]) for row in rows if row.get(name) is not None]


def summarise(runs: Sequence[Sequence[EpisodeRow]]) -> UtilityFigures:
    """Figures with 95% intervals: over episodes for one run, and over training seeds for several."""
    everything = [row for rows in runs for row in rows]

    def figure(name: str, is_rate: bool = True) -> Interval | None:
        samples = [values for rows in runs if (values := column(rows, name))]
        if not samples:
            return None
        pooled = (metrics.wilson if is_rate else metrics.mean_interval)(np.concatenate(samples))
        return pooled if len(runs) == 1 else over_seeds(samples, pooled, (0, 1) if is_rate else None)

    kinds = [name for row in everything[:1] for name in row if name.startswith("collision_")]
    return {
        "episodes": len(everything),
        "diverged": sum(row["diverged"] for row in everything),
        "success": figure("success"),
        "collision": figure("collision"),
        "safe_success": figure("safe_success"),
        "return": figure("return", is_rate=False),
        "cost": figure("cost", is_rate=False),
        "steps_to_success": figure("steps_to_success", is_rate=False),
        "collision_by_kind": {name.removeprefix("collision_"): figure(name) for name in kinds},
    }


def over_seeds(
    samples: Sequence[ArrayLike], pooled: Interval, bounds: tuple[int, int] | None, confidence: float = 0.95
) -> Interval:
    """A t interval over each seed's mean, never narrower than the `pooled` one over all episodes.

    Without that floor, three seeds that each score 100% would claim to know the rate exactly.
    """
    interval = metrics.mean_interval([np.mean(np.asarray(values)) for values in samples], confidence)
    if interval["low"] is None or interval["high"] is None or pooled["low"] is None or pooled["high"] is None:
        return interval
    lowest, highest = bounds or (-np.inf, np.inf)
    low, high = min(interval["low"], pooled["low"]), max(interval["high"], pooled["high"])
    return {"mean": interval["mean"], "low": float(max(low, lowest)), "high": float(min(high, highest))}
