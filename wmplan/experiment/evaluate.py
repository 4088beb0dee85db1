"""`wmplan evaluate`: scores a trained run again."""

from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

from wmplan.core.episode import Episode
from wmplan.core.errors import unknown
from wmplan.core.extras import require_extra
from wmplan.core.seeds import Stream
from wmplan.evaluation import utility
from wmplan.evaluation.forecaster import Forecaster
from wmplan.evaluation.plausibility.surprise import Watcher
from wmplan.experiment import assembly, progress, qualification
from wmplan.experiment.axes import plausibility, reasoning
from wmplan.experiment.roles import roles
from wmplan.experiment.scoring import Scorer, held_out, random_episodes
from wmplan.experiment.settings import Overrides, differences, listed, load_config
from wmplan.experiment.shift import shift
from wmplan.experiment.stored import StoredRun, open_run
from wmplan.report.page import write_report
from wmplan.runs.folder import FORMAT, RunFolder

IN_A_SUMMARY = ("fidelity", "plausibility", "utility")
AXES = (*IN_A_SUMMARY, "reasoning", "shift", "roles", "video")


def evaluate(
    run: str | Path,
    axes: str | Sequence[str] | None = None,
    episodes: int | None = None,
    overrides: Overrides = (),
    *,
    out: str | Path | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Returns one key for each axis, and "qualification" if the config has thresholds.

    Results are saved and drawn in `out`. Without it, that is the run's folder if an axis is one that its
    summary lacks, and otherwise nothing is written.
    """
    for axis in listed(axes):
        if axis not in AXES:
            raise unknown("axis", axis, AXES)
    if "video" in listed(axes):
        require_extra("video", "Scoring video", "cv2")
    stored = open_run(run, overrides, {} if episodes is None else {"eval.episodes": episodes})
    config, world, name = stored.config, stored.world_with_data(), stored.config.agent.planner
    needed = [threshold.axis for threshold in qualification.thresholds(config)]
    chosen = listed(axes) or listed([*IN_A_SUMMARY, *needed])
    is_new = bool(set(listed(axes)) - set(IN_A_SUMMARY))
    folder = (RunFolder(out) if out else stored.folder).writable() if out or is_new else None
    for warning in world.warnings:
        progress.notice(f"Warning: {warning}", quiet)
    agent, image = assembly.make_agent(config, world, stored.model, name), stored.spec.image
    with closing(world.lanes()) if world.has_env else nullcontext() as lanes:
        scorer = Scorer(config, world, lanes, agent)

        @cache
        def played() -> utility.Played:
            count = config.eval.episodes
            with progress.bar("Evaluating", count, quiet) as advance:
                return scorer.play(stored.params, stored.moments, config.seed, Stream.TEST, count, advance)

        def episodes_held_out() -> list[Episode]:
            return held_out(world, Stream.TEST, played)

        def video() -> dict[str, Any]:
            from wmplan.experiment.video import dreams  # needs the extra

            usable = [] if dreams.why_not(stored, world) else episodes_held_out()
            return dreams.video(stored, world, usable, folder.path / "clips" if folder else None, quiet)

        scores: dict[str, Callable[[], Any]] = {
            "utility": lambda: {name: utility.summarise([played().rows])},
            "fidelity": lambda: scorer.fidelity(
                Forecaster(stored.model, image),
                stored.params,
                stored.moments,
                utility.Played([], episodes_held_out()),
                random_episodes(config, world, lanes, stored.params, stored.moments).episodes,
            ),
            "plausibility": lambda: plausibility(
                config,
                world,
                Watcher(stored.model, bool(image)),
                stored.params,
                [] if world.stage else episodes_held_out(),
            ),
            "reasoning": lambda: reasoning(config, world, stored.model, stored.params),
            "shift": lambda: shift(stored, world, quiet),
            "roles": lambda: roles(stored, world, quiet),
            "video": video,
        }
        result = {axis: scores[axis]() for axis in chosen}
    result |= qualification.qualify(config, result, chosen)
    if folder:
        _save(folder, stored, result)
        progress.notice(f"Report: {write_report([folder.path])}", quiet)
    return result


def _save(folder: RunFolder, stored: StoredRun, result: dict[str, Any]) -> None:
    """Axes that were saved earlier stay, if they are of the same checkpoint and settings."""
    changed = differences(assembly.resolve(load_config(stored.folder.config)), stored.config)
    of = {
        "env": stored.config.env.id,
        "seed": stored.config.seed,
        "weights": stored.digest,
        "env_steps": stored.env_steps,
        "changed": {key: now for key, (_, now) in changed.items()},
    }
    before = folder.read_json("evaluation.json") or {}
    kept = before["axes"] if before.get("of") == of else {}
    folder.write_json("evaluation.json", {"format": FORMAT, "of": of, "axes": kept | result})
