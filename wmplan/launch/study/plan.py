"""From an experiment file with [study] to the runs that it trains and the models that it scores."""

import re
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta

from wmplan.config import loading
from wmplan.config.overrides import Overrides, listed, nested
from wmplan.config.schema import Config, as_table
from wmplan.core.errors import InputError
from wmplan.core.tables import RawTable, convert, leaves, merge
from wmplan.experiment import assembly, unused_settings
from wmplan.launch.sweep.plan import Entry, check_settings

MIN_MODELS, MAX_MODELS = 4, 500
# The study sets these keys for scoring, whatever config a model was trained with.
SCORING = ("eval.episodes", "eval.pairs", "eval.horizon", "roles.", "video.")


class StudyTable(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """[study]. The file's other keys apply to every run that it trains."""

    experiment: str = "quickstart"
    models: dict[str, RawTable] = {}  # by name, each model's changes to the experiment
    runs: str | list[str] = ""  # existing run folders, to score instead of training `models`
    checkpoints: Annotated[int, Meta(ge=1, le=20)] = 2  # of each run, from the first trained one to the last
    trajectories: Annotated[int, Meta(ge=1, le=5000)] = 50


class Study(NamedTuple):
    table: StudyTable
    config: Config  # what the models share
    trained: list[Entry]  # the runs to train
    existing: list[Path]  # or the existing ones

    @property
    def scoring(self) -> RawTable:
        return {k: x for k, x in leaves(as_table(self.config)) if k.startswith(SCORING)}


def make_study(file: RawTable, seed: int | None, overrides: Overrides, quiet: bool = False) -> Study:
    given = nested(overrides)
    # A study that is given its models on the command line does not train the file's as well.
    if isinstance(given.get("study"), dict) and "models" in given["study"]:
        file = file | {"study": {key: x for key, x in file["study"].items() if key != "models"}}
    changes = merge(file, given) | ({} if seed is None else {"seed": seed})
    table = convert(changes.pop("study"), StudyTable, "study")
    experiment = loading.read_experiment(table.experiment)
    base = merge(experiment, changes)
    existing = [Path(run) for run in listed(table.runs)]
    trained = []
    for name, differences in () if existing else table.models.items():
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,60}", name):
            raise InputError(f"A model's name is its folder: use a to z, digits, - and _, not {name[:80]!r}.")
        config = assembly.resolve(loading.from_table(merge(base, differences) | {"name": name}))
        unused_settings.check_file(differences, {config.model.kind}, quiet, base)
        trained.append(Entry(name, {"model": name}, config, given))
    if trained:
        check_settings(trained, file, experiment, quiet)
    if not MIN_MODELS <= (count := len(existing or trained) * table.checkpoints) <= MAX_MODELS:
        raise InputError(f"A study takes {MIN_MODELS} to {MAX_MODELS} models, and this one has {count}.")
    return Study(table, loading.from_table(base), trained, existing)
