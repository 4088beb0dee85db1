"""Refuses settings that would have no effect on a run. A model refuses its own options when it is built."""

from collections.abc import Collection

from wmplan import registry
from wmplan.config.loading import model_kind
from wmplan.config.schema import Config
from wmplan.core import progress
from wmplan.core.errors import InputError
from wmplan.core.tables import RawTable, merge, subtable
from wmplan.experiment.learning import is_interleaved


def check_overrides(overrides: RawTable, kinds: Collection[str]) -> None:
    """`kinds` are the models of the runs that the overrides apply to."""
    for kind in subtable(overrides, "models").keys() - kinds:
        for option in subtable(overrides, "models", kind):
            raise InputError(_problem(kind, option, kinds))


def check_file(file: RawTable, kinds: Collection[str], quiet: bool, base: RawTable | None = None) -> None:
    """A file may also hold options for the model that it names itself, and the same ones for others.

    `base` is the experiment that the file changes. A file that names no format gets only a warning.
    """
    whole = merge(base or {}, file)
    reachable = {*kinds, model_kind(whole)}
    used = {option for kind in reachable for option in subtable(file, "models", kind)}
    for kind in subtable(file, "models"):
        for option in sorted(subtable(file, "models", kind).keys() - used):
            if "format" in file:
                raise InputError(_problem(kind, option, kinds))
            progress.notice(f"Warning: {_problem(kind, option, kinds)}", quiet)


def check_interleaved(config: Config, overrides: RawTable, quiet: bool) -> None:
    """For a new run only: a stored one that has such settings goes on in rounds."""
    train = config.train
    if not train.interleaved or is_interleaved(config):
        return
    if config.data.source:
        problem = "train.interleaved=true has no effect here: a run with data.source takes no env steps."
        if "interleaved" in subtable(overrides, "train"):
            raise InputError(f"{problem} Set it to false.")
        progress.notice(problem, quiet)
        return
    shares = train.for_rounds
    raise InputError(
        f"train.interleaved=true cannot go with {' or '.join(f'{key}={shares[key]:g}' for key in shares)}: "
        "only training in rounds handles whole episodes. "
        f"Add {' '.join(f'--set {key}=0' for key in shares)}, or --set train.interleaved=false"
    )


def _problem(kind: str, option: str, kinds: Collection[str]) -> str:
    meant = [f"models.{own}.{option}" for own in kinds if option in registry.options("model", own, {})]
    advice = f"Did you mean {meant[0]}?" if meant else f"Leave it out, or set model.kind={kind}."
    return f"models.{kind}.{option} has no effect, since model.kind is {' or '.join(sorted(kinds))}. {advice}"
