"""The video metrics of a run's imagined clips."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np

from wmplan.core import progress
from wmplan.core.chunks import in_chunks
from wmplan.envs.mujoco.scenes import pick
from wmplan.envs.pixels import Renderer
from wmplan.evaluation.context import Context
from wmplan.evaluation.video import scores
from wmplan.evaluation.video.clip import Clip, Pair
from wmplan.evaluation.video.imagined import dreamt_pairs, long_enough
from wmplan.evaluation.video.options import VideoConfig
from wmplan.runs.folder import RunFolder, writing


@contextmanager
def _filming(context: Context) -> Iterator[Callable[[np.ndarray], Clip]]:
    """States are drawn by the simulator, the real ones by the same way as the dreamt ones."""
    if context.environment.spec.image:
        yield lambda obs: Clip(obs.reshape(-1, *context.environment.spec.image))
        return
    env: Any = context.environment.task_env
    size = context.config.env.image_size
    states = jax.jit(jax.vmap(lambda obs: (sim := env.task.state(obs), env.task.clearance(sim))))
    with closing(Renderer(env.model, size, "")) as renderer:

        def film(obs: np.ndarray) -> Clip:
            sims, clearance = in_chunks(states, obs, size=16)
            frames = np.stack([renderer.frame(pick(sims, t)) for t in range(len(obs))])
            return Clip(
                frames.reshape(-1, size, size, 3), None, clearance if np.isfinite(clearance).all() else None
            )

        yield film


def why_not(context: Context) -> str | None:
    if context.environment.spec.image or (
        context.environment.task_env and context.environment.task_env.is_invertible
    ):
        return None
    return "it needs a model of pixels, or a task that can draw a state from an observation"


def video(context: Context, config: VideoConfig) -> dict[str, Any]:
    """The clips are saved in the folder for results, if there is one."""
    chosen = [] if why_not(context) else long_enough(context.held_out)[: config.clips]
    keep = context.out / "clips" if context.out else None
    if reason := why_not(context) or (not chosen and "no held-out episode is long enough"):
        return {"not_applicable": reason}
    others = 0 if config.backbone in ("", "none") else min(2, len(chosen) - 1)
    with _filming(context) as film, progress.bar("Scoring clips", len(chosen), context.quiet) as advance:
        pairs = dreamt_pairs(context.forecaster, context.params, chosen, config.frames, film, others)
        result = scores.score(_kept(pairs, keep) if keep else pairs, config, advance)
    return result | {"drawn_from_states": not context.environment.spec.image}


def _kept(pairs: Iterator[Pair], folder: Path) -> Iterator[Pair]:
    sides = [RunFolder(folder / side).created().path for side in ("generated", "reference")]
    with writing(folder):
        for stale in folder.glob("*/episode-*.npz"):
            stale.unlink()
    for pair in pairs:
        for side, clip in zip(sides, (pair.generated, pair.reference), strict=True):
            with writing(side):
                np.savez_compressed(
                    side / f"{pair.name}.npz", **{k: x for k, x in clip._asdict().items() if x is not None}
                )
        yield pair
