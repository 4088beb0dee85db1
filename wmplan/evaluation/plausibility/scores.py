"""From pairs of clips to the plausibility of a model, kind by kind, beside the controls."""

import zlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from wmplan import metrics
from wmplan.core.protocols import Params
from wmplan.evaluation.plausibility.clips import Clips, Maker, Pairs
from wmplan.evaluation.plausibility.surprise import WARM_UP, SurpriseScorer

Curves = Float[np.ndarray, "n t"]


def plausibility(
    makers: dict[str, Maker | str],
    surprise_scorer: SurpriseScorer,
    params: Params,
    seed: int,
    count: int,
    noise: Any = None,
) -> dict[str, Any]:
    """Sensor `noise` is a standard deviation for each channel. Twins get the same draw of it."""
    untrained = params._replace(weights=surprise_scorer.initial_weights(jax.random.key(seed)))
    judges: dict[str, Callable[[Clips], Curves]] = {
        "untrained": lambda clips: surprise_scorer.surprise(untrained, clips),
        "persistence": lambda clips: surprise_scorer.extrapolate(params.scales, clips, 0),
        "constant_velocity": lambda clips: surprise_scorer.extrapolate(params.scales, clips, 1),
    }
    result = {}
    for kind, make in makers.items():
        rng = np.random.default_rng([seed, zlib.crc32(kind.encode())])
        pairs = make if isinstance(make, str) else make(rng, count)
        if isinstance(pairs, str):
            result[kind] = {"pairs": 0, "not_applicable": pairs}
            continue
        twins = pairs.possible, pairs.impossible
        if noise is not None:
            draw = np.float32(noise * rng.standard_normal(pairs.possible.frames.shape, np.float32))
            twins = (
                twins[0]._replace(frames=twins[0].frames + draw),
                twins[1]._replace(frames=twins[1].frames + draw),
            )
        controls = {
            name: metrics.voe_scores(*(judge(c).max(1) for c in twins)) for name, judge in judges.items()
        }
        result[kind] = _figures(pairs, *(surprise_scorer.surprise(params, c) for c in twins)) | {
            "controls": controls
        }
    return result


def _figures(pairs: Pairs, possible: Curves, impossible: Curves) -> dict[str, Any]:
    """A clip's headline surprise is its maximum over time."""
    peaks, means = (possible.max(1), impossible.max(1)), (possible.mean(1), impossible.mean(1))

    def both(values: Any) -> dict[str, Any]:
        return dict(zip(("possible", "impossible"), (np.float64(v).tolist() for v in values), strict=True))

    def of_some(chosen: np.ndarray) -> dict[str, Any] | None:
        if not chosen.any():
            return None
        return {"pairs": int(chosen.sum())} | metrics.voe_scores(peaks[0][chosen], peaks[1][chosen])

    rows = possible.shape[1] + WARM_UP
    return {
        "pairs": len(pairs.scene),
        "scenes": len(np.unique(pairs.scene)),
        **metrics.voe_scores(*peaks),
        "intervals": metrics.voe_intervals(*peaks, pairs.scene),
        "subtle": of_some(pairs.subtle),
        "gross": of_some(~pairs.subtle),
        "by_mean_surprise": metrics.voe_scores(*means),
        "max_surprise": both(values.mean() for values in peaks),
        "mean_surprise": both(values.mean() for values in means),
        "over_time": {
            "step": list(range(WARM_UP - rows // 2, rows - rows // 2)),  # 0 is the event
            **both(np.percentile(curves, [25, 50, 75], axis=0) for curves in (possible, impossible)),
        },
    }
