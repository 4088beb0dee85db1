"""From pairs of clips to every metric, WorldArena's six dimensions and a composite."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from wmplan import metrics
from wmplan.evaluation.video import flow, scene
from wmplan.evaluation.video.clip import Clip, Pair, aligned
from wmplan.evaluation.video.networks import Networks
from wmplan.evaluation.video.options import VideoConfig
from wmplan.evaluation.video.results import ClipScores, Measured, NotMeasured, VideoScores
from wmplan.evaluation.video.synchronise import Rates, synchronised

_DIS, _JUDGE, _BACKBONE = "OpenCV DIS flow", "it needs a judge in video.judges", "it needs a backbone"
_FVD_CLIPS = 256
_RATES_OF_THE_FILES = Rates()


class Metric(NamedTuple):
    dimension: str | None  # None for a metric that is not part of the composite
    original: str  # what WorldArena, or the well-known metric, measures it with
    method: str = ""  # what measures it here, if it needs no network
    reason: str = _BACKBONE  # why it may not be measured


METRICS = {
    "image_quality": Metric("visual", "MUSIQ", reason=_JUDGE),
    "aesthetic_quality": Metric("visual", "a LAION head on CLIP", reason=_JUDGE),
    "jepa_similarity": Metric("visual", "V-JEPA ViT-H"),
    "dynamic_degree": Metric("motion", "RAFT", _DIS),
    "flow_score": Metric("motion", "RAFT", _DIS),
    "smoothness": Metric("motion", "VFIMamba", _DIS),
    "subject_consistency": Metric("consistency", "DINO ViT-B/16"),
    "background_consistency": Metric(
        "consistency",
        "CLIP ViT-B/32",
        "error on the reference's still pixels",
        "the references have no still pixels",
    ),
    "photometric_consistency": Metric("consistency", "SEA-RAFT", _DIS),
    "interaction_quality": Metric("physics", "Qwen3-VL", reason=_JUDGE),
    "penetration_rate": Metric(
        "physics", "Qwen3-VL", "clearance of the state", "the clips have no clearance"
    ),
    "trajectory_accuracy": Metric(
        "physics", "SAM 3", "colour-mask centroid", "nothing is tracked in the references"
    ),
    "depth_error": Metric("3d", "Depth-Anything-V2", "the model's own depth", "the clips have no depth"),
    "perspectivity": Metric("3d", "Qwen3-VL", reason=_JUDGE),
    "instruction_following": Metric("control", "Qwen3-VL", reason=_JUDGE),
    "semantic_alignment": Metric("control", "Qwen2.5-VL and CLIP", reason=_JUDGE),
    "action_following": Metric(
        "control", "CLIP ViT-B/32", reason="it needs a backbone, and clips under other actions"
    ),
    "psnr": Metric(None, "", "pixels"),
    "ssim": Metric(None, "", "pixels"),
    "perceptual_distance": Metric(None, "a calibrated perceptual network"),
    "frechet_distance": Metric(None, "I3D", reason="it needs a backbone and two clips"),
    "lpips": Metric(None, "", reason="it needs a backbone, or VGG-16 in video.lpips"),
    "fvd": Metric(None, "", reason="it needs two clips, and the I3D file in video.i3d"),
}
LOWER_IS_BETTER = (
    "penetration_rate",
    "depth_error",
    "perceptual_distance",
    "frechet_distance",
    "lpips",
    "fvd",
)
_GATED = ("subject_consistency", "background_consistency", "photometric_consistency")
# WorldArena's bounds for these depend on its own flow estimators, so the reference's value is the bound here.
_RELATIVE = ("flow_score", "smoothness", "photometric_consistency")
# The values that score 0 and 1.
_BOUNDS = {"trajectory_accuracy": (0, 40.854), "depth_error": (4.3711, 0.2228), "penetration_rate": (1, 0)}


class _PairScores(NamedTuple):
    clip: ClipScores
    reference: dict[str, float]  # the reference clip's values
    reference_is_static: bool


def _of_one_clip(clip: Clip, reference: Clip, motion: flow.Motion) -> dict[str, float | None]:
    return {
        "dynamic_degree": motion.dynamic_degree,
        "flow_score": motion.flow_score,
        "smoothness": motion.smoothness,
        "photometric_consistency": motion.photometric,
        "background_consistency": scene.background(clip.frames, reference.frames),
        "penetration_rate": scene.penetration_rate(clip.clearance),
    }


def _against_reference(generated: Clip, reference: Clip, colour: str) -> dict[str, float | None]:
    return {
        "trajectory_accuracy": scene.trajectory(generated.frames, reference.frames, colour),
        "depth_error": scene.depth_error(generated.depth, reference.depth),
        "psnr": float(np.mean([*map(metrics.psnr, reference.frames, generated.frames)])),
        "ssim": float(np.mean([*map(metrics.ssim, reference.frames, generated.frames)])),
    }


def _gated(values: dict[str, float], gate: float) -> dict[str, float]:
    return {name: value * gate if name in _GATED else value for name, value in values.items()}


def _score_pair(pair: Pair, clip_id: str, networks: Networks, colour: str) -> _PairScores:
    generated, reference = pair.generated, pair.reference
    learned, real_learned = networks.measure(pair)
    motion, real_motion = flow.motion(generated.frames), flow.motion(reference.frames)
    compared = _against_reference(generated, reference, colour)
    own, real = (
        {name: value for name, value in values.items() if value is not None}
        for values in (
            _of_one_clip(generated, reference, motion) | learned | compared,
            _of_one_clip(reference, reference, real_motion) | real_learned,
        )
    )
    scores = {}
    for name, value in own.items():
        low, high = (0, real[name]) if name in _RELATIVE else _BOUNDS.get(name, (0, 1))
        if METRICS[name].dimension and low != high:
            scores[name] = float(np.clip((value - low) / (high - low), 0, 1))
    own, scores = _gated(own, motion.gate), _gated(scores, motion.gate)
    clip = ClipScores(name=pair.name, id=clip_id, values=own, scores=scores)
    return _PairScores(clip, _gated(real, real_motion.gate), real_motion.gate < 1)


def score(
    pairs: Iterable[Pair],
    config: VideoConfig,
    advance: Callable[[], object] = lambda: None,
    rates: Rates = _RATES_OF_THE_FILES,
) -> VideoScores:
    """Only one pair is in memory at a time. `advance` is called after each."""
    networks = Networks(config)
    rows, thinned, unequal = [], [], []
    for original in pairs:
        pair, is_thinned = synchronised(original, rates)
        if is_thinned:
            thinned.append(pair.name)
        if pair.generated.frames.shape != pair.reference.frames.shape:
            unequal.append(pair.name)
        rows.append(_score_pair(aligned(pair), original.generated.id, networks, config.colour))
        advance()
    of_set = networks.set_metrics()
    figures = {name: _summarise(name, rows, of_set.get(name), networks, config) for name in METRICS}
    scores = {
        name: figure["score"]
        for name, figure in figures.items()
        if figure["value"] is not None and figure["score"] is not None
    }
    if "interaction_quality" in scores:  # the penetration rate is only a substitute for it
        scores.pop("penetration_rate", None)
    dimensions = {
        dimension: _mean([value for name, value in scores.items() if METRICS[name].dimension == dimension])
        for dimension in dict.fromkeys(metric.dimension for metric in METRICS.values() if metric.dimension)
    }
    warnings = list(networks.warnings)
    if "fvd" in of_set and len(rows) < _FVD_CLIPS:
        warnings.append(f"FVD is biased upward with few clips. Published figures use {_FVD_CLIPS} or more.")
    if thinned:
        warnings.append(
            f"{len(thinned)} pair(s) differ in frame rate, so only the moments that both clips show were "
            f"compared: {_first_few(thinned)}"
        )
    if unequal:
        warnings.append(
            f"{len(unequal)} pair(s) differ in length or size, so both were cut to the shorter and the "
            f"generated clip was resized to the reference: {_first_few(unequal)}"
        )
    if static := sum(row.reference_is_static for row in rows):
        warnings.append(
            f"{static} reference clip(s) move so little that the gate lowers even a perfect copy's scores."
        )
    return {
        "clips": len(rows),
        "metrics": figures,
        "dimensions": dimensions,
        "ewm_style": {"value": 100 * float(np.mean(list(scores.values()))), "averages": list(scores)},
        "by_clip": [row.clip for row in rows],
        "warnings": warnings,
    }


def _first_few(names: list[str]) -> str:
    return ", ".join(names[:10]) + ", ..." * (len(names) > 10)


def _mean(values: list[float]) -> float | None:
    return float(np.mean(values)) if values else None


def _summarise(
    name: str, rows: list[_PairScores], of_set: float | None, networks: Networks, config: VideoConfig
) -> Measured | NotMeasured:
    """`of_set` is the value of a metric that is taken on all clips at once."""
    metric, network = METRICS[name], networks.names.get(name)
    values = [row.clip["values"][name] for row in rows if name in row.clip["values"]]
    scores = [row.clip["scores"][name] for row in rows if name in row.clip["scores"]]
    if of_set is not None:
        values, scores = [of_set], [of_set] if metric.dimension else []
    if not values:
        return {
            "dimension": metric.dimension,
            "value": None,
            "not_measured": networks.reasons.get(name, metric.reason),
        }
    from_user = network in (*config.judges.values(), config.perceptual, config.features)
    return {
        "dimension": metric.dimension,
        "value": metrics.mean_interval(values),
        "clips": len(values) if of_set is None else len(rows),
        "reference": _mean([row.reference[name] for row in rows if name in row.reference]),
        "score": _mean(scores),
        "lower_is_better": name in LOWER_IS_BETTER,
        "backbone": network or metric.method,
        "substitute_for": None if from_user else metric.original or None,
    }
