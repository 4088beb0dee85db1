"""What happened in real episodes: success, collisions and return."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wmplan import metrics
from wmplan.core.episode import Episode
from wmplan.data.moments import Moments

RATES = ("success", "collision", "safe_success")
FIGURES = (*RATES, "return")
KEPT_EPISODES = 200  # whole, for fidelity and pictures; of the rest only a row is kept
KEPT_IMAGE_EPISODES = 32  # the same for episodes of images

Row = dict[str, Any]


@dataclass(frozen=True)
class Rollouts:
    rows: list[Row]  # one for each episode, in seed order; None stands for not measured
    episodes: list[Episode]  # the first of them, without the diverged


def record(
    episodes: Iterable[Episode],
    kinds: Sequence[str],
    moments: Moments,
    tick: Callable[[], Any] = lambda: None,
    keep: int = KEPT_EPISODES,
) -> Rollouts:
    """An env may set a flag only when it is true, so a signal is measured if it was ever seen."""
    rows, kept = [], []
    has_success, has_cost = bool(moments.success.seen), bool(moments.cost.seen)
    for episode in episodes:
        has_success |= bool(np.isfinite(episode.rows.success).any())
        has_cost |= bool(np.isfinite(episode.rows.cost).any())
        rows.append(_row(episode, kinds))
        if episode.index < keep and not episode.diverged:
            kept.append(episode)
        tick()
    unmeasured = ["success", "safe_success"] * (not has_success) + ["collision", "safe_success"] * (
        not has_cost
    )
    rows = [row | dict.fromkeys(unmeasured) for row in sorted(rows, key=lambda row: row["episode"])]
    return Rollouts(rows, sorted(kept, key=lambda episode: episode.index))


def _row(episode: Episode, kinds: Sequence[str]) -> Row:
    steps = episode.rows
    arrivals = np.flatnonzero(steps.success == 1)
    success = arrivals.size > 0 and not episode.diverged
    collision = bool((steps.cost == 1).any())
    return {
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
    } | {f"collision_{kind}": int(steps.contacts[:, i].any()) for i, kind in enumerate(kinds)}


def column(rows: Sequence[Row], name: str) -> list[float]:
    return [row[name] for row in rows if row[name] is not None]


def summarise(runs: Sequence[Sequence[Row]]) -> dict[str, Any]:
    """Figures with 95% intervals: over episodes for one run, and over training seeds for several."""
    everything = [row for rows in runs for row in rows]

    def figure(name: str, is_rate: bool) -> dict[str, Any] | None:
        samples = [values for rows in runs if (values := column(rows, name))]
        if not samples:
            return None
        pooled = (metrics.wilson if is_rate else metrics.mean_interval)(np.concatenate(samples))
        return pooled if len(runs) == 1 else over_seeds(samples, pooled, (0, 1) if is_rate else None)

    kinds = [name for row in everything[:1] for name in row if name.startswith("collision_")]
    return {
        "episodes": len(everything),
        "diverged": sum(row["diverged"] for row in everything),
        **{name: figure(name, name in RATES) for name in (*FIGURES, "steps_to_success")},
        "collision_by_kind": {name.removeprefix("collision_"): figure(name, True) for name in kinds},
    }


def over_seeds(
    samples: Sequence[Any], pooled: dict[str, Any], bounds: tuple[int, int] | None, confidence: float = 0.95
) -> dict[str, Any]:
    """A t interval over each seed's mean, never narrower than the `pooled` one over all episodes.

    Without that floor, three seeds that each score 100% would claim to know the rate exactly.
    """
    interval: dict[str, Any] = metrics.mean_interval([np.mean(values) for values in samples], confidence)
    if interval["low"] is None:
        return interval
    lowest, highest = bounds or (-np.inf, np.inf)
    low, high = min(interval["low"], pooled["low"]), max(interval["high"], pooled["high"])
    return interval | {"low": float(max(low, lowest)), "high": float(min(high, highest))}
