"""What happened in real episodes: success, collisions and return."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NotRequired, TypedDict, cast

import numpy as np
from numpy.typing import ArrayLike

from wmplan import metrics
from wmplan.core.episode import GOAL_KINDS, Episode, GoalKind
from wmplan.core.spec import SuccessAt
from wmplan.data.moments import Moments
from wmplan.envs.environment import Environment
from wmplan.envs.gym.vector import Signal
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
        "ended_early": int,  # the env terminated the episode, and it was no success
        "success_any": int | None,  # at any step; `success` is this or the next, by env.success_at
        "success_last": int | None,  # at the last step
        "cost": NotRequired[float],  # summed over the episode; present if the env reports one
        "goal": NotRequired[GoalKind],  # in goal reaching
        "identical": NotRequired[int],  # 1, and present, if every seed gave this very episode
    },
)

UtilityFigures = TypedDict(
    "UtilityFigures",
    {
        "episodes": int,
        "diverged": int,
        "identical": bool | None,  # every seed gave the same episode, so there are no intervals over episodes
        "success": Interval | None,  # None if no episode measured it
        "success_any": Interval | None,
        "success_last": Interval | None,
        "collision": Interval | None,
        "safe_success": Interval | None,
        "return": Interval | None,
        "cost": Interval | None,  # of an episode
        "ended_early": Interval | None,
        "steps_to_success": Interval | None,  # over the successful episodes
        "collision_by_kind": dict[str, Interval | None],
        "success_by_goal": NotRequired[dict[GoalKind, Interval | None]],  # in goal reaching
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
    environment: Environment | None = None,
) -> Rollouts:
    """`environment` says when success counts, and which signals the env has reported elsewhere."""
    success_at = environment.spec.success_at if environment else "any"
    rows: list[EpisodeRow] = []
    kept: list[Episode] = []
    digests: set[bytes] = set()
    in_training: dict[Signal, float] = {"success": moments.success.seen, "collision": moments.cost.seen}
    seen = {signal for signal, count in in_training.items() if count}
    for episode in episodes:
        rows.append(_row(episode, kinds, success_at))
        seen |= _signals_of(episode)
        if len(digests) < 2:
            digests.add(_digest(episode))
        if episode.index < keep and not episode.diverged:
            kept.append(episode)
        tick()
    if environment and rows:
        # Cost comes first, since a step with a cost may also count as a collision.
        order: tuple[Signal, ...] = "cost", "collision", "success"
        seen |= {signal for signal in order if signal not in seen and environment.reports(signal)}
    is_one_episode = len(digests) == 1 and len({row["seed"] for row in rows}) > 1
    for row in rows:
        _keep_measured(row, seen)
        if is_one_episode:
            row["identical"] = 1
    return Rollouts(sorted(rows, key=lambda row: row["episode"]), sorted(kept, key=lambda e: e.index))


def _signals_of(episode: Episode) -> set[Signal]:
    steps = episode.rows
    columns: dict[Signal, np.ndarray] = {
        "success": steps.success,
        "collision": steps.cost,
        "cost": steps.safety_cost,
    }
    return {signal for signal, values in columns.items() if np.isfinite(values).any()}


def _keep_measured(row: EpisodeRow, seen: set[Signal]) -> None:
    """An env may report a signal only on the steps that have it, so it is measured if it was ever seen."""
    if "cost" in seen:
        row.setdefault("cost", 0.0)
    if "success" not in seen:
        row["success"] = row["success_any"] = row["success_last"] = row["safe_success"] = None
    if "collision" not in seen:
        row["collision"] = row["safe_success"] = None


def _digest(episode: Episode) -> bytes:
    """It includes the plans, since a planner that draws at random makes each episode a trial of its own."""
    plans = episode.actions if episode.plans is None else episode.plans
    return hashlib.sha256(b"".join(values.tobytes() for values in (*episode.rows, plans))).digest()


def _row(episode: Episode, kinds: Sequence[str], success_at: SuccessAt) -> EpisodeRow:
    steps = episode.rows
    arrivals = np.flatnonzero(steps.success == 1)
    success_any = arrivals.size > 0 and not episode.diverged
    success_last = success_any and steps.success[-1] == 1 and not steps.left_goal[-1]
    success = success_last if success_at == "last" else success_any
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
        "ended_early": int(steps.terminated[-1] and not success),
        "success_any": int(success_any),
        "success_last": int(success_last),
    }
    by_kind = {f"collision_{kind}": int(steps.contacts[:, i].any()) for i, kind in enumerate(kinds)}
    row = cast(EpisodeRow, {**row, **by_kind})
    if np.isfinite(steps.safety_cost).any():
        row["cost"] = float(np.nansum(steps.safety_cost, dtype=np.float64))
    if episode.goal:
        row["goal"] = episode.goal.kind
    return row


def column(rows: Sequence[Mapping[str, object]], name: str) -> list[float]:
    """The values of `name` in the rows that measured it."""
    return [cast(float, row[name]) for row in rows if row.get(name) is not None]


def with_goal(rows: Sequence[EpisodeRow], kind: GoalKind | None) -> list[EpisodeRow]:
    """Without a `kind`, all rows."""
    return [row for row in rows if kind in (None, row.get("goal"))]


def are_identical(runs: Sequence[Sequence[Mapping[str, object]]]) -> bool:
    """Whether each run repeated one episode, as a deterministic agent does in an env with one start."""
    return all(rows and rows[0].get("identical") for rows in runs)


def without_bounds(interval: Interval) -> Interval:
    return {"mean": interval["mean"], "low": None, "high": None}


def summarise(runs: Sequence[Sequence[EpisodeRow]]) -> UtilityFigures:
    """Figures with 95% intervals: over episodes for one run, and over training seeds for several."""
    everything = [row for rows in runs for row in rows]

    def figure(
        name: str, interval: Callable[[ArrayLike], Interval] = metrics.wilson, goal: GoalKind | None = None
    ) -> Interval | None:
        samples = [values for rows in runs if (values := column(with_goal(rows, goal), name))]
        if not samples:
            return None
        if are_identical(runs):  # each run is one trial
            samples = [values[:1] for values in samples]
        pooled = interval(np.concatenate(samples))
        if len(runs) == 1:
            return without_bounds(pooled) if are_identical(runs) else pooled
        return over_seeds(samples, pooled, (0, 1) if interval is metrics.wilson else None)

    kinds = [name for row in everything[:1] for name in row if name.startswith("collision_")]
    figures: UtilityFigures = {
        "episodes": len(everything),
        "diverged": sum(row["diverged"] for row in everything),
        "identical": are_identical(runs),
        "success": figure("success"),
        "success_any": figure("success_any"),
        "success_last": figure("success_last"),
        "collision": figure("collision"),
        "safe_success": figure("safe_success"),
        "return": figure("return", metrics.mean_interval),
        "cost": figure("cost", metrics.cost_interval),
        "ended_early": figure("ended_early"),
        "steps_to_success": figure("steps_to_success", metrics.mean_interval),
        "collision_by_kind": {name.removeprefix("collision_"): figure(name) for name in kinds},
    }
    if any("goal" in row for row in everything):
        figures["success_by_goal"] = {kind: figure("success", goal=kind) for kind in GOAL_KINDS}
    return figures


def over_seeds(
    samples: Sequence[ArrayLike],
    pooled: Interval,
    bounds: tuple[float, float] | None,
    confidence: float = 0.95,
) -> Interval:
    """A t interval over each seed's mean, never narrower than the `pooled` one over all episodes.

    Without that floor, three seeds that each score 100% would claim to know the rate exactly.
    """
    interval = metrics.mean_interval([np.mean(np.asarray(values)) for values in samples], confidence)
    if interval["low"] is None or interval["high"] is None or pooled["low"] is None:
        return interval
    if pooled["high"] is None:  # costs that are all 0
        return pooled
    lowest, highest = bounds or (-np.inf, np.inf)
    low, high = min(interval["low"], pooled["low"]), max(interval["high"], pooled["high"])
    return {"mean": interval["mean"], "low": float(max(low, lowest)), "high": float(min(high, highest))}
