"""Differences between agents that were run on the same episodes."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import TypedDict

import numpy as np

from wmplan import metrics
from wmplan.evaluation.utility.scores import FIGURES, RATES, are_identical, column, over_seeds, without_bounds
from wmplan.metrics.intervals import Interval

Runs = Sequence[Sequence[Mapping[str, object]]]  # an agent's episode rows, by training seed


class PairedDifference(Interval):
    """Agent `a` minus agent `b` on one figure."""

    a: str
    b: str
    figure: str
    confidence: float  # of this interval, after the correction
    established: bool  # the interval excludes zero
    better: str | None  # `a` or `b`, if the difference is established


class Shortfall(TypedDict):
    """Shares of episodes. The parts of the model and the planner add up to the total."""

    total: Interval  # 1 minus the learned model's safe success
    model: Interval  # the oracle's safe success minus the learned model's
    planner: Interval  # 1 minus the oracle's safe success


def difference(first: Runs, second: Runs, figure: str, confidence: float = 0.95) -> Interval:
    """`first` minus `second`: over episodes for one run, and over training seeds for several."""
    a, b = ([np.array(column(rows, figure), float) for rows in runs] for runs in (first, second))
    is_one_trial = are_identical([*first, *second])  # identical episodes count as one trial for each run
    if is_one_trial:
        a = [values[:1] for values in a]
        b = [values[:1] for values in b]
    if figure in RATES:
        pooled = metrics.paired_rate_interval(np.concatenate(a), np.concatenate(b), confidence)
    else:
        pooled = metrics.mean_interval(np.concatenate(a) - np.concatenate(b), confidence)
    if len(a) == 1:
        return without_bounds(pooled) if is_one_trial else pooled
    gaps = [x - y for x, y in zip(a, b, strict=True)]
    return over_seeds(gaps, pooled, (-1, 1) if figure in RATES else None, confidence)


def paired(results: Mapping[str, Runs]) -> list[PairedDifference]:
    """Every pair on every measured figure. The intervals hold simultaneously at 95% (Bonferroni)."""
    everything = [rows for runs in results.values() for rows in runs]
    figures = [figure for figure in (*FIGURES, "cost") if all(column(rows, figure) for rows in everything)]
    comparisons = [(a, b, figure) for a, b in combinations(results, 2) for figure in figures]

    def compare(a: str, b: str, figure: str) -> PairedDifference:
        confidence = 1 - 0.05 / len(comparisons)
        gap = difference(results[a], results[b], figure, confidence)
        low, high = gap["low"], gap["high"]
        established = low is not None and high is not None and (low > 0 or high < 0)
        better = a if (gap["mean"] > 0) != (figure in ("collision", "cost")) else b
        return {
            "a": a,
            "b": b,
            "figure": figure,
            **gap,
            "confidence": confidence,
            "established": established,
            "better": better if established else None,
        }

    return [compare(*comparison) for comparison in comparisons]


def beaten(groups: Sequence[Mapping[str, Runs]]) -> list[dict[str, list[str]]]:
    """For each agent, those in its group that it is established to beat. All hold together at 95%.

    The figure is safe success; where that is not measured, success, and otherwise return.
    """
    everything = [rows for group in groups for runs in group.values() for rows in runs]
    figures = ("safe_success", "success", "return")
    figure = next(name for name in figures if all(column(rows, name) for rows in everything))
    confidence = 1 - 0.05 / max(sum(math.comb(len(group), 2) for group in groups), 1)

    def beats(first: Runs, second: Runs) -> bool:
        return (difference(first, second, figure, confidence)["low"] or 0) > 0

    return [{a: [b for b in group if beats(group[a], group[b])] for a in group} for group in groups]


def shortfall(learned: Runs, oracle: Runs) -> Shortfall:
    """Splits the failures into those that a perfect model would remove, and those that it would not."""
    perfect = [[{"safe_success": 1} for _ in rows] for rows in oracle]
    return {
        "total": difference(perfect, learned, "safe_success"),
        "model": difference(oracle, learned, "safe_success"),
        "planner": difference(perfect, oracle, "safe_success"),
    }
