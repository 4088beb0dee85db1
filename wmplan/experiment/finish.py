"""Turns a model's scores into a finished run folder: the verdict, the illustrations and the report."""

from typing import cast

from wmplan.evaluation.clips.record import write_clips
from wmplan.evaluation.context import Context
from wmplan.evaluation.fidelity.frames import rollout_video
from wmplan.evaluation.fidelity.latents import latent_warnings
from wmplan.evaluation.fidelity.paths import paths
from wmplan.evaluation.verdict.judge import acted, judge, why_no_utility
from wmplan.experiment.results import Summary
from wmplan.report.axes import Scores
from wmplan.report.page import write_report
from wmplan.runs.folder import FORMAT, RUN_RESULT, RunFolder, write_bytes
from wmplan.runs.summary import RunInfo


def finish_run(folder: RunFolder, context: Context, info: RunInfo, scores: Scores) -> Summary:
    """The context's envs must still be open. The result of an earlier start moves to earlier/."""
    steps_before = context.env_steps
    verdict = judge(context, scores)
    rows = context.rollouts.rows if acted(scores) else []
    with folder.new_result(*RUN_RESULT):
        folder.write_csv("episodes.csv", [{"agent": info["agent"], **row} for row in rows])
        _write_forecasts(folder, context)
        # Goal reaching has pictures of its own.
        has_clips = context.forecaster.decodes and not context.config.goals.enabled
        write_clips(folder, context, has_clips and why_no_utility(context, scores) is None)
        summary = cast(Summary, {**info, "verdict": verdict, **scores})
        summary["warnings"] = info["warnings"] + latent_warnings(context)
        summary["eval_env_steps"] += context.env_steps - steps_before
        folder.write_json("summary.json", summary)
        write_report([folder.path])
    return summary


def _write_forecasts(folder: RunFolder, context: Context) -> None:
    """The paths or the video that the report shows of the first held-out episodes."""
    is_image = context.environment.spec.image
    decodes = context.forecaster.decodes
    if decodes and is_image and context.held_out:
        write_bytes(folder.path / "dream.webp", rollout_video(context))
    folder.write_json(
        "paths.json", {"format": FORMAT, "panels": paths(context) if decodes and not is_image else []}
    )
