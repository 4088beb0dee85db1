"""The axis `video`, put together for a run."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np

from wmplan.core.chunks import in_chunks
from wmplan.core.episode import Episode
from wmplan.envs.pixels import Photographer
from wmplan.envs.stage import pick
from wmplan.evaluation.footage import scores
from wmplan.evaluation.footage.clip import Clip, Pair
from wmplan.evaluation.footage.dreams import dreamt_pairs, long_enough
from wmplan.evaluation.forecaster import Forecaster
from wmplan.experiment import progress
from wmplan.experiment.stored import StoredRun
from wmplan.experiment.worlds import World
from wmplan.runs.folder import RunFolder, writing


@contextmanager
def _filming(run: StoredRun, world: World) -> Iterator[Callable[[np.ndarray], Clip]]:
    """States are drawn by the simulator, the real ones by the same way as the dreamt ones."""
    if run.spec.image:
        yield lambda obs: Clip(obs.reshape(-1, *run.spec.image))
        return
    env: Any = world.task_env
    size = run.config.env.image_size
    states = jax.jit(jax.vmap(lambda obs: (sim := env.task.state(obs), env.task.clearance(sim))))
    with closing(Photographer(env.model, size, "")) as photographer:

        def film(obs: np.ndarray) -> Clip:
            sims, clearance = in_chunks(states, obs, size=16)
            frames = np.stack([photographer.frame(pick(sims, t)) for t in range(len(obs))])
            return Clip(
                frames.reshape(-1, size, size, 3), None, clearance if np.isfinite(clearance).all() else None
            )

        yield film


def why_not(run: StoredRun, world: World) -> str | None:
    if run.spec.image or (world.task_env and world.task_env.is_invertible):
        return None
    return "it needs a model of pixels, or a task that can draw a state from an observation"


def video(
    run: StoredRun, world: World, episodes: Sequence[Episode], keep: Path | None = None, quiet: bool = True
) -> dict[str, Any]:
    """The clips are saved in the folder `keep`."""
    config, chosen = run.config.video, long_enough(episodes)[: run.config.video.clips]
    if reason := why_not(run, world) or (not chosen and "no held-out episode is long enough"):
        return {"not_applicable": reason}
    others = 0 if config.backbone in ("", "none") else min(2, len(chosen) - 1)
    with _filming(run, world) as film, progress.bar("Scoring clips", len(chosen), quiet) as advance:
        pairs = dreamt_pairs(
            Forecaster(run.model, run.spec.image), run.params, chosen, config.frames, film, others
        )
        result = scores.score(_kept(pairs, keep) if keep else pairs, config, advance)
    return result | {"drawn_from_states": not run.spec.image}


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
