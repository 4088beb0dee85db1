"""Scores of violation-of-expectation tests and of one-action puzzles."""

from typing import TypedDict, cast

import numpy as np
from numpy.typing import ArrayLike

from wmplan.metrics.arrays import matched
from wmplan.metrics.intervals import Interval

_ATTEMPTS = 100
_RESAMPLES = 1000


class VoeScores(TypedDict):
    pairwise_acc: float  # share of pairs whose impossible clip is the more surprising
    mean_margin: float  # surprise at the impossible clip minus that at its twin
    abs_auroc: float  # of every impossible clip against every possible one
    gap: float  # pairwise_acc - abs_auroc


def _pairs(possible: ArrayLike, impossible: ArrayLike) -> list[np.ndarray]:
    arrays = matched(possible=possible, impossible=impossible)
    if arrays[0].ndim != 1:
        raise ValueError(f"possible and impossible must hold one number a clip, not {arrays[0].shape}.")
    return arrays


def _scores(possible: np.ndarray, impossible: np.ndarray) -> VoeScores:
    ordered = np.sort(possible)
    below_twice = sum(np.searchsorted(ordered, impossible, side).sum() for side in ("left", "right"))
    pairwise = float(((impossible > possible) + (impossible == possible) / 2).mean())
    auroc = float(below_twice / (2 * len(possible) ** 2))
    margin = float((impossible - possible).mean())
    return {"pairwise_acc": pairwise, "mean_margin": margin, "abs_auroc": auroc, "gap": pairwise - auroc}


def voe_scores(possible: ArrayLike, impossible: ArrayLike) -> VoeScores:
    """From the surprise at each possible clip and at its impossible twin. A tie counts half.

    `pairwise_acc` compares twins, `abs_auroc` every impossible clip with every possible one, and
    `gap` is the first less the second.
    """
    return _scores(*_pairs(possible, impossible))


def voe_intervals(
    possible: ArrayLike, impossible: ArrayLike, scenes: ArrayLike | None = None
) -> dict[str, Interval]:
    """95% percentile intervals of `voe_scores`, from resampling whole scenes. One scene gives none.

    A score of 0 or 1 does not move under resampling, so the two rates' intervals reach at least as
    far from those ends as Wilson's would, with a trial for each scene.
    """
    possible, impossible = _pairs(possible, impossible)
    scenes = np.arange(len(possible)) if scenes is None else np.asarray(scenes)
    if scenes.shape != possible.shape:
        raise ValueError("scenes must name the scene of each pair.")
    scores = cast(dict[str, float], _scores(possible, impossible))
    owners = np.unique(scenes, return_inverse=True)[1]
    count = owners.max() + 1
    rng = np.random.default_rng(0)
    if count < 2:
        return {name: {"mean": value, "low": None, "high": None} for name, value in scores.items()}
    draws = []
    for _ in range(_RESAMPLES):
        times = np.bincount(rng.integers(0, count, count), minlength=count)[owners]
        draws.append(list(_scores(possible.repeat(times), impossible.repeat(times)).values()))
    bounds = dict(zip(scores, np.percentile(np.array(draws), [2.5, 97.5], axis=0).T.tolist(), strict=True))
    reach = 1.96**2 / (count + 1.96**2)  # the width of Wilson's interval at a rate of 0
    for name in "pairwise_acc", "abs_auroc":
        bounds[name] = [min(bounds[name][0], 1 - reach), max(bounds[name][1], reach)]
    return {name: {"mean": scores[name], "low": low, "high": high} for name, (low, high) in bounds.items()}


def auccess(first_solved: ArrayLike) -> float:
    """PHYRE's area under the curve of success against log attempts, up to 100 (Bakhtin et al., 2019).

    `first_solved` is each task's first attempt that solved it, counting from 1; inf if none did.
    """
    attempts = np.asarray(first_solved, np.float64)
    if not attempts.size or not ((attempts >= 1) & (attempts == np.floor(attempts))).all():
        raise ValueError("first_solved must be non-empty, and hold whole numbers from 1, or inf.")
    return float((1 - np.log(np.minimum(attempts, _ATTEMPTS + 1)) / np.log(_ATTEMPTS + 1)).mean())
