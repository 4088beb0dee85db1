"""Differences between agents that met the same episodes."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from wmplan import metrics
from wmplan.evaluation.utility.scores import FIGURES, RATES, EpisodeRow, column, over_seeds

Runs = Sequence[Sequence[EpisodeRow]]  # an agent's episodes, by training seed


def difference(first: Runs, second: Runs, figure: str, confidence: float = 0.95) -> dict[str, Any]:
    """`first` less `second`: over episodes for one run, and over training seeds for several."""
    a, b = ([np.array(column(rows, figure), float) for rows in runs] for runs in (first, second))
    if figure in RATES:
        pooled = metrics.paired_rate_interval(np.concatenate(a), np.concatenate(b), confidence)
    else:
        pooled = metrics.mean_interval(np.concatenate(a) - np.concatenate(b), confidence)
    if len(a) == 1:
        return pooled
    gaps = [x - y for x, y in zip(a, b, strict=True)]
    return over_seeds(gaps, pooled, (-1, 1) if figure in RATES else None, confidence)


def paired(results: dict[str, Runs]) -> list[dict[str, Any]]:
    """Every pair on every measured figure. The intervals hold all together at 95% (Bonferroni)."""
    everything = [rows for runs in results.values() for rows in runs]
    figures = [figure for figure in FIGURES if all(column(rows, figure) for rows in everything)]
    comparisons = [(a, b, figure) for a, b in combinations(results, 2) for figure in figures]

    def compare(a: str, b: str, figure: str) -> dict[str, Any]:
        confidence = 1 - 0.05 / len(comparisons)
        gap = difference(results[a], results[b], figure, confidence)
        established = gap["low"] is not None and (gap["low"] > 0 or gap["high"] < 0)
        better = a if (gap["mean"] > 0) != (figure == "collision") else b
        verdict = {"established": established, "better": better if established else None}
        return {"a": a, "b": b, "figure": figure, **gap, "confidence": confidence, **verdict}

    return [compare(*comparison) for comparison in comparisons]


def shortfall(learned: Runs, oracle: Runs) -> dict[str, Any]:
    """Splits the episodes without a safe success: what a perfect model would mend, and what it would not."""
    perfect = [[{"safe_success": 1} for _ in rows] for rows in oracle]
    return {
        "total": difference(perfect, learned, "safe_success"),
        "model": difference(oracle, learned, "safe_success"),
        "planner": difference(perfect, oracle, "safe_success"),
    }
