"""From pairs of clips to every metric, WorldArena's six dimensions and a composite."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from wmplan import metrics
from wmplan.evaluation.video import flow, scene
from wmplan.evaluation.video.clip import Pair, aligned
from wmplan.evaluation.video.networks import Networks
from wmplan.evaluation.video.options import VideoConfig

_DIS, _JUDGE, _BACKBONE = "OpenCV DIS flow", "it needs a judge in video.judges", "it needs a backbone"


class Metric(NamedTuple):
    dimension: str | None  # None for those that are beside the composite
    original: str  # what WorldArena, or the well-known metric, takes it with
    method: str = ""  # ours, if it needs no network
    lack: str = _BACKBONE


METRICS = {
    "image_quality": Metric("visual", "MUSIQ", lack=_JUDGE),
    "aesthetic_quality": Metric("visual", "a LAION head on CLIP", lack=_JUDGE),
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
    "interaction_quality": Metric("physics", "Qwen3-VL", lack=_JUDGE),
    "penetration_rate": Metric(
        "physics", "Qwen3-VL", "clearance of the state", "the clips have no clearance"
    ),
    "trajectory_accuracy": Metric(
        "physics", "SAM 3", "colour-mask centroid", "nothing is tracked in the references"
    ),
    "depth_error": Metric("3d", "Depth-Anything-V2", "the model's own depth", "the clips have no depth"),
    "perspectivity": Metric("3d", "Qwen3-VL", lack=_JUDGE),
    "instruction_following": Metric("control", "Qwen3-VL", lack=_JUDGE),
    "semantic_alignment": Metric("control", "Qwen2.5-VL and CLIP", lack=_JUDGE),
    "action_following": Metric(
        "control", "CLIP ViT-B/32", lack="it needs a backbone, and clips under other actions"
    ),
    "psnr": Metric(None, "", "pixels"),
    "ssim": Metric(None, "", "pixels"),
    "perceptual_distance": Metric(None, "a calibrated perceptual network"),
    "frechet_distance": Metric(None, "I3D", lack="it needs a backbone and two clips"),
}
LOWER_IS_BETTER = ("penetration_rate", "depth_error", "perceptual_distance", "frechet_distance")
_GATED = ("subject_consistency", "background_consistency", "photometric_consistency")
# WorldArena's bounds for these are in pixels of its own estimators, so the reference is the bound here.
_RELATIVE = ("flow_score", "smoothness", "photometric_consistency")
_BOUNDS = {"trajectory_accuracy": (0, 40.854), "depth_error": (4.3711, 0.2228), "penetration_rate": (1, 0)}


def _row(pair: Pair, networks: Networks, colour: str) -> dict[str, Any]:
    generated, reference = pair.generated, pair.reference
    by_networks, found, gates = networks.measure(pair), [], []
    for clip, learned in zip((generated, reference), by_networks, strict=True):
        moved = flow.motion(clip.frames)
        figures = {
            "dynamic_degree": moved.dynamic_degree,
            "flow_score": moved.flow_score,
            "smoothness": moved.smoothness,
            "photometric_consistency": moved.photometric,
            "background_consistency": scene.background(clip.frames, reference.frames),
            "penetration_rate": scene.penetration_rate(clip.clearance),
        }
        found.append({name: value for name, value in (figures | learned).items() if value is not None})
        gates.append(moved.gate)
    own, real = found
    compared = {
        "trajectory_accuracy": scene.trajectory(generated.frames, reference.frames, colour),
        "depth_error": scene.depth_error(generated.depth, reference.depth),
        **{
            metric.__name__: float(np.mean(list(map(metric, reference.frames, generated.frames))))
            for metric in (metrics.psnr, metrics.ssim)
        },
    }
    own |= {name: value for name, value in compared.items() if value is not None}
    scores = {}
    for name, value in own.items():
        low, high = (0, real[name]) if name in _RELATIVE else _BOUNDS.get(name, (0, 1))
        if METRICS[name].dimension and low != high:
            scores[name] = float(np.clip((value - low) / (high - low), 0, 1)) * (
                gates[0] if name in _GATED else 1
            )
    own, real = (
        {k: x * (gate if k in _GATED else 1) for k, x in each.items()}
        for each, gate in zip(found, gates, strict=True)
    )
    return {"name": pair.name, "values": own, "reference": real, "scores": scores, "gated": gates[1] < 1}


def score(
    pairs: Iterable[Pair], config: VideoConfig, tick: Callable[[], Any] = lambda: None
) -> dict[str, Any]:
    """Holds one pair at a time."""
    networks, rows, unequal = Networks(config), [], []
    for pair in pairs:
        if pair.generated.frames.shape != pair.reference.frames.shape:
            unequal.append(pair.name)
        rows.append(_row(aligned(pair), networks, config.colour) | {"id": pair.generated.id})
        tick()
    of_the_set = networks.of_the_set()
    figures = {name: _figure(name, rows, of_the_set, networks.names.get(name), config) for name in METRICS}
    scores = {name: figure["score"] for name, figure in figures.items() if figure.get("score") is not None}
    if "interaction_quality" in scores:  # the two stand for one metric
        scores.pop("penetration_rate", None)
    dimensions = {
        dimension: [value for name, value in scores.items() if METRICS[name].dimension == dimension]
        for dimension in dict.fromkeys(metric.dimension for metric in METRICS.values() if metric.dimension)
    }
    warnings = [
        f"{len(unequal)} pair(s) differ in length or size, so both were cut to the shorter and the generated "
        f"clip was resized to the reference: {', '.join(unequal[:10])}{', ...' * (len(unequal) > 10)}"
    ] * bool(unequal)
    if slow := len([row for row in rows if row["gated"]]):
        warnings.append(
            f"{slow} reference clip(s) move so little that the gate lowers even a perfect copy's scores."
        )
    return {
        "clips": len(rows),
        "metrics": figures,
        "dimensions": {
            name: float(np.mean(values)) if values else None for name, values in dimensions.items()
        },
        "ewm_style": {"value": 100 * float(np.mean(list(scores.values()))), "averages": list(scores)},
        "by_clip": [{key: row[key] for key in ("name", "id", "values", "scores")} for row in rows],
        "warnings": warnings,
    }


def _figure(
    name: str,
    rows: list[dict[str, Any]],
    of_the_set: dict[str, float],
    network: str | None,
    config: VideoConfig,
) -> dict[str, Any]:
    metric = METRICS[name]
    values, reference, scores = (
        [r[part][name] for r in rows if name in r[part]] for part in ("values", "reference", "scores")
    )
    if name in of_the_set:
        values, scores = [of_the_set[name]], [of_the_set[name]] * bool(metric.dimension)
    if not values:
        return {"dimension": metric.dimension, "value": None, "not_measured": metric.lack}
    is_users = network in (*config.judges.values(), config.perceptual, config.features)
    return {
        "dimension": metric.dimension,
        "value": metrics.mean_interval(values),
        "clips": len(rows) if name in of_the_set else len(values),
        "reference": float(np.mean(reference)) if reference else None,
        "score": float(np.mean(scores)) if scores else None,
        "lower_is_better": name in LOWER_IS_BETTER,
        "backbone": network or metric.method,
        "substitute_for": None if is_users else metric.original or None,
    }
