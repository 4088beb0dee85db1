"""The metrics that need a network: a backbone, or one of the user's own."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np

from wmplan import metrics
from wmplan.core.errors import InputError, RunError
from wmplan.core.objects import import_object
from wmplan.evaluation.video.backbones import Backbone, batches, spaced_frames, unit
from wmplan.evaluation.video.clip import Pair
from wmplan.evaluation.video.i3d import I3d
from wmplan.evaluation.video.lpips import VGG, Lpips
from wmplan.evaluation.video.options import NO_BACKBONE, VideoConfig


def consistency(embeddings: np.ndarray) -> float:
    """The mean cosine similarity of each frame with the one before it and with the first."""
    x = unit(embeddings)
    return float(np.clip([(x[1:] * x[:-1]).sum(1), x[1:] @ x[0]], 0, 1).mean())


def perceptual_distance(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> float:
    """Squared distances of features [... size], averaged over positions and summed over layers."""
    return float(
        sum(((np.asarray(a) - np.asarray(b)) ** 2).sum(-1).mean() for a, b in zip(first, second, strict=True))
    )


def _pooled(embeddings: np.ndarray) -> np.ndarray:
    """The mean embedding and its mean change, since the mean alone is blind to motion."""
    x = embeddings[spaced_frames(len(embeddings))]
    return np.concatenate([x.mean(0), np.abs(np.diff(x, axis=0)).mean(0)])


def _diversity(clips: Sequence[np.ndarray]) -> float:
    """The mean cosine distance between the mean embeddings of the clips."""
    means = [unit(unit(embeddings).mean(0)) for embeddings in clips]
    return max(float(np.mean([1 - a @ b for a, b in combinations(means, 2)])), 0.0)


def _user_function(name: str) -> Callable[..., Any]:
    if not callable(found := import_object(name)):
        raise InputError(f"{name!r} must be a function, or an object that can be called.")
    return found


class Networks:
    def __init__(self, config: VideoConfig) -> None:
        self._judges = {str(metric): _user_function(name) for metric, name in config.judges.items()}
        self._perceptual, self._features = (
            _user_function(x) if x else None for x in (config.perceptual, config.features)
        )
        load = cache(
            lambda name, of_clips: None if name in NO_BACKBONE else Backbone(name, config.size, of_clips)
        )
        self._frames, self._background = load(config.backbone, False), load(config.background_backbone, False)
        self._clips, self._scale = load(config.video_backbone, True), config.jepa_scale
        self._vectors: dict[str, list[list[np.ndarray]]] = defaultdict(list)
        self.reasons: dict[str, str] = {}  # why a metric is not measured, where it is not the usual reason
        self._i3d, self._lpips = I3d(config.i3d, config.fvd_frames) if config.i3d else None, None
        if (config.lpips or config.backbone) not in NO_BACKBONE:
            try:
                self._lpips = Lpips(config.lpips or VGG)
            except InputError as error:
                if config.lpips:
                    raise
                self.reasons["lpips"] = str(error)  # the user did not ask for LPIPS, so go on without it
        self.warnings = [
            f"{config.i3d} is not the standard I3D file, by its SHA-256, so FVD may not compare with others'."
        ] * bool(self._i3d and not self._i3d.is_standard)
        frames = self._frames.name if self._frames else None
        clips = self._clips.name if self._clips else frames and f"{frames}, pooled over time"
        self.names: dict[str, str | None] = {str(key): name for key, name in config.judges.items()} | {
            "subject_consistency": frames,
            "action_following": frames,
            "perceptual_distance": config.perceptual or frames,
            "jepa_similarity": clips,
            "frechet_distance": config.features or clips,
            "lpips": self._lpips.name if self._lpips else None,
            "fvd": self._i3d.name if self._i3d else None,
        }
        if self._background:
            self.names["background_consistency"] = self._background.name

    def measure(self, pair: Pair) -> tuple[dict[str, float], dict[str, float]]:
        """The metrics of the generated clip and those of the reference, before the motion gate."""
        both = pair.generated.frames, pair.reference.frames
        own = {name: self._verdict(name, pair) for name in self._judges}
        real = dict[str, float]()
        embeddings, distances = [], []
        for parts in zip(*map(batches, both), strict=True):
            encoded = [self._frames.encode(part) for part in parts] if self._frames else []
            embeddings.append([x.embeddings for x in encoded])
            maps = [*map(self._perceptual, parts)] if self._perceptual else [x.maps for x in encoded]
            if maps:
                distances += [perceptual_distance(*maps)] * len(parts[0])
        if distances:
            own["perceptual_distance"] = float(np.mean(distances))
        vectors = [self._clips.clip(frames) for frames in both] if self._clips else []
        if self._frames:
            generated, reference = map(np.concatenate, zip(*embeddings, strict=True))
            own["subject_consistency"] = consistency(generated)
            real["subject_consistency"] = consistency(reference)
            vectors = vectors or [_pooled(generated), _pooled(reference)]
            if others := [self._frames.embeddings(clip.frames) for clip in pair.alternatives]:
                own["action_following"] = _diversity([generated, *others])
        if self._background:
            for values, frames in zip((own, real), both, strict=True):
                values["background_consistency"] = consistency(self._background.embeddings(frames))
        features = [np.ravel(self._features(frames)) for frames in both] if self._features else vectors
        if self._lpips:
            own["lpips"] = float(self._lpips(*both).mean())
        if self._i3d and len(both[0]) < self._i3d.frames:
            self.reasons["fvd"] = f"{pair.name} has fewer frames than video.fvd_frames, {self._i3d.frames}"
        logits = [*map(self._i3d, both)] if self._i3d and "fvd" not in self.reasons else []
        for name, found in ("jepa_similarity", vectors), ("frechet_distance", features), ("fvd", logits):
            if found:
                self._vectors[name].append(found)
        if not all(np.isfinite(x).all() for x in (*own.values(), *features, *logits)):
            raise RunError(f"A network gave NaN or infinity for the clip {pair.name}.")
        return own, real

    def _verdict(self, metric: str, pair: Pair) -> float:
        verdict = self._judges[metric](pair.generated.frames, pair.reference.frames)
        if not (np.ndim(verdict) == 0 and np.asarray(verdict).dtype.kind in "biuf" and 0 <= verdict <= 1):
            raise RunError(
                f"The judge of {metric} gave {verdict!r:.60} for {pair.name}, not a number from 0 to 1."
            )
        return float(verdict)

    def set_metrics(self) -> dict[str, float]:
        """The metrics that compare all measured clips with all their references, as two distributions."""
        found = {}
        if pairs := self._vectors["jepa_similarity"]:
            x = unit(np.array(pairs)) * len(pairs[0][0]) ** 0.5  # so that the scale suits any backbone
            found["jepa_similarity"] = float(
                np.exp(-100 * self._scale * metrics.kernel_distance(x[:, 0], x[:, 1]))
            )
        for name in "frechet_distance", "fvd":
            if len(pairs := self._vectors[name]) > 1 and name not in self.reasons:
                found[name] = metrics.frechet_distance(*np.array(pairs).swapaxes(0, 1))
        return found
