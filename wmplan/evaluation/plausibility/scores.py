"""Scores a model and the controls on pairs of clips, for each kind of violation."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypedDict, final

import jax
import numpy as np
from jaxtyping import Float

from wmplan import metrics
from wmplan.core import optional
from wmplan.core.protocols import Params
from wmplan.evaluation.axis import NotApplicable
from wmplan.evaluation.plausibility.clips import Clips, Maker, Pairs, kind_generator
from wmplan.evaluation.plausibility.rules import RulesByControl, StateRule
from wmplan.evaluation.plausibility.surprise import WARM_UP, SurpriseScorer
from wmplan.metrics.intervals import Interval
from wmplan.metrics.physics import VoeScores

Curves = Float[np.ndarray, "n t"]


class SubsetScores(VoeScores):
    pairs: int


class MeanSurprise(TypedDict):
    possible: float
    impossible: float


class SurpriseOverTime(TypedDict):
    step: list[int]  # [t] agent steps from the event
    possible: list[list[float]]  # [3 t] the 25th, 50th and 75th percentiles over pairs
    impossible: list[list[float]]


@final
class KindScores(VoeScores):
    """The figures of one kind of violation. A clip is scored by its maximum surprise over time."""

    pairs: int
    scenes: int
    intervals: dict[str, Interval]  # for each of the `VoeScores`
    subtle: SubsetScores | None  # None if there is no such pair
    gross: SubsetScores | None
    by_mean_surprise: VoeScores  # with a clip scored by its mean over time instead
    max_surprise: MeanSurprise  # each clip's maximum, averaged over clips
    mean_surprise: MeanSurprise
    over_time: SurpriseOverTime
    # "persistence" and "constant_velocity"; where they apply, "untrained", "state_rule", "dead_reckoning"
    # and "pixel_rule"
    controls: dict[str, VoeScores]


class NoPairs(NotApplicable):
    pairs: int  # always 0


ByKind = dict[str, KindScores | NoPairs]


def plausibility(
    makers: dict[str, Maker | str],
    scorer: SurpriseScorer,
    params: Params,
    seed: int,
    count: int,
    noise: Float[np.ndarray, " o"] | None = None,
    rules: Mapping[str, RulesByControl] = {},
) -> ByKind:
    """Sensor `noise` is a standard deviation for each channel. Both clips of a pair get the same draw."""
    baselines: dict[str, Callable[[Clips], Curves]] = {}
    if scorer.initial_weights:
        weights = scorer.initial_weights(jax.random.key(seed))
        if optional.frozen_encoder(scorer.model):  # without its encoder the control would be blind
            weights |= {"encoder": params.weights["encoder"]}
        baselines["untrained"] = partial(scorer.surprise, params._replace(weights=weights))
    for name, momentum in ("persistence", 0), ("constant_velocity", 1):
        baselines[name] = partial(scorer.extrapolate, params.scales, momentum=momentum)
    result: ByKind = {}
    for kind, make in makers.items():
        rng = kind_generator(seed, kind)
        pairs = make if isinstance(make, str) else make(rng, count)
        if isinstance(pairs, str):
            result[kind] = {"pairs": 0, "not_applicable": pairs}
            continue
        both = [pairs.possible, pairs.impossible]
        if noise is not None:
            draw = np.float32(noise * rng.standard_normal(pairs.possible.frames.shape, np.float32))
            both = [clips._replace(frames=clips.frames + draw) for clips in both]
        controls = {
            name: metrics.voe_scores(*(surprise(clips).max(1) for clips in both))
            for name, surprise in baselines.items()
        }
        for name, candidates in rules.get(kind, {}).items():
            if best := _best_rule(candidates, *both):
                controls[name] = best
        possible, impossible = (scorer.surprise(params, clips) for clips in both)
        result[kind] = _kind_scores(pairs, possible, impossible, controls)
    return result


def _best_rule(rules: Sequence[StateRule], possible: Clips, impossible: Clips) -> VoeScores | None:
    """It is chosen on the pairs that it is scored on, which can only flatter the control.

    A rule that is reliably wrong gives the answer away too, so each is also tried with the other sign.
    """
    by_rule = np.stack(
        [np.vstack([rule(clips.frames) for rule in rules]) for clips in (possible, impossible)],
        1,
        dtype=float,
    )
    usable = [values for values in by_rule if np.isfinite(values).all()]  # a task may give no clearance
    scored = [metrics.voe_scores(*(sign * values)) for values in usable for sign in (1, -1)]
    return max(scored, key=lambda scores: scores["abs_auroc"], default=None)


def _kind_scores(
    pairs: Pairs, possible: Curves, impossible: Curves, controls: dict[str, VoeScores]
) -> KindScores:
    peaks, means = (possible.max(1), impossible.max(1)), (possible.mean(1), impossible.mean(1))

    def subset(chosen: np.ndarray) -> SubsetScores | None:
        if not chosen.any():
            return None
        return {"pairs": int(chosen.sum()), **metrics.voe_scores(peaks[0][chosen], peaks[1][chosen])}

    rows = possible.shape[1] + WARM_UP
    return {
        "pairs": len(pairs.scene),
        "scenes": len(np.unique(pairs.scene)),
        **metrics.voe_scores(*peaks),
        "intervals": metrics.voe_intervals(*peaks, pairs.scene),
        "subtle": subset(pairs.subtle),
        "gross": subset(~pairs.subtle),
        "by_mean_surprise": metrics.voe_scores(*means),
        "max_surprise": {"possible": float(peaks[0].mean()), "impossible": float(peaks[1].mean())},
        "mean_surprise": {"possible": float(means[0].mean()), "impossible": float(means[1].mean())},
        "over_time": {
            "step": list(range(WARM_UP - rows // 2, rows - rows // 2)),
            "possible": np.percentile(possible, [25, 50, 75], axis=0).tolist(),
            "impossible": np.percentile(impossible, [25, 50, 75], axis=0).tolist(),
        },
        "controls": controls,
    }
