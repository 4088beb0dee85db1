"""A run's model as it was earlier in training, from its snapshots and its checkpoints."""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from wmplan.core import optional
from wmplan.core.errors import InputError
from wmplan.experiment.stored import StoredRun, restore_params
from wmplan.runs.checkpoints import Checkpoints
from wmplan.runs.snapshots import Snapshots


def stages(run: StoredRun) -> list[int]:
    """The numbers of updates at which the run has weights, in order. The last is that of `run` itself."""
    saved = {*Snapshots(run.folder).updates(), *_checkpoint_steps(run)}
    return [*sorted(own for own in saved if own < run.updates), run.updates]


def at_stage(run: StoredRun, updates: int) -> StoredRun:
    """`updates` is one of `stages(run)`. The model is the same object, so compiled programs are shared."""
    if updates == run.updates:
        return run
    snapshots = Snapshots(run.folder)
    if updates in snapshots.updates():
        saved = snapshots.load(updates)
    else:
        saved = Checkpoints(run.folder.checkpoints).load(_checkpoint_steps(run)[updates])
    saved = replace(saved, record=run.checkpoint.record | saved.record)
    params, moments = restore_params(saved, run.config, run.spec, run.model)
    return replace(run, params=params, moments=moments, checkpoint=replace(saved, arrays={}))


def spread(run: StoredRun, count: int) -> list[int]:
    """`count` of the run's stages, from its first to its last, and closer together early on."""
    if not optional.is_trainable(run.model):
        raise InputError(
            f"{run.folder.path} holds a model that was trained elsewhere, so it has no checkpoints. Assess "
            "each of its checkpoints into a folder of its own, and compare those folders."
        )
    held = stages(run)
    if count > len(held):
        way_out = f"Ask for at most {len(held)}" if len(held) > 1 else "Leave out --checkpoints"
        raise InputError(
            f"--checkpoints asks for {count}, and {run.folder.path} has {len(held)} (after "
            f"{', '.join(map(str, held))} updates). {way_out}, or train a new run: it keeps up to "
            "train.keep_snapshots, and older versions kept only their last checkpoints."
        )
    places = np.sqrt(held)
    aims = np.linspace(places[0], places[-1], count)
    _, nearest = linear_sum_assignment(np.square(aims[:, None] - places))
    return [held[index] for index in sorted(nearest)]


def _checkpoint_steps(run: StoredRun) -> dict[int, int]:
    """By their numbers of updates."""
    checkpoints = Checkpoints(run.folder.checkpoints)
    return {checkpoints.record(step)["counts"]["updates"]: step for step in checkpoints.steps()[:-1]}
