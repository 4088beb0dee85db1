"""The axis `decisions` for one model of a comparison, over its seeds."""

from collections.abc import Sequence

import numpy as np

from wmplan.evaluation.decisions.results import ChoiceFigures, DecisionScores
from wmplan.evaluation.utility.scores import over_seeds
from wmplan.metrics.intervals import Interval


class ModelDecisions(ChoiceFigures):
    """Of whole plans, from the states that this model's own agent reached."""

    good_horizon: int | None  # the minimum over seeds


def over_runs(by_seed: Sequence[DecisionScores | None]) -> ModelDecisions | None:
    """A figure counts only if every seed has it, since the seeds that lack one are not typical."""
    runs = [scores for scores in by_seed if scores]
    if len(runs) < len(by_seed):
        return None
    horizons = [horizon for run in runs if (horizon := run["good_horizon"]) is not None]
    return {
        "rank_correlation": _mean([run["rank_correlation"] for run in runs], -1, 1),
        "regret": _mean([run["regret"] for run in runs], 0, np.inf),
        "relative_regret": _mean([run["relative_regret"] for run in runs], 0, np.inf),
        "late_regret": _mean([run["late_regret"] for run in runs], 0, np.inf),
        "missed_collisions": _mean([run["missed_collisions"] for run in runs], 0, 1),
        "invented_collisions": _mean([run["invented_collisions"] for run in runs], 0, 1),
        "good_horizon": min(horizons) if len(horizons) == len(runs) else None,
    }


def _mean(by_seed: Sequence[Interval | None], lowest: float, highest: float) -> Interval | None:
    """Over seeds, and never narrower than the seeds' own intervals over episodes allow."""
    intervals = [interval for interval in by_seed if interval]
    if len(intervals) < len(by_seed):
        return None
    if len(intervals) == 1:
        return intervals[0]
    means, lows, highs = np.array([[own["mean"], own["low"], own["high"]] for own in intervals], float).T
    mean = float(means.mean())
    below, above = (float(np.linalg.norm(np.nan_to_num(ends - means))) / len(means) for ends in (lows, highs))
    pooled: Interval = {"mean": mean, "low": mean - below, "high": mean + above}
    return over_seeds(list(means), pooled, (lowest, highest))
